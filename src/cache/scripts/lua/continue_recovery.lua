-- Shows that a recovery is still alive or, given a generation, seals the shard. Says whether it still had its lease.
--
-- Keys      dirty set, claim
-- Settings are in seals.rs.

local shared = require('shared')
local settings = shared.settings

return shared.each_call(2, function(_, dirty, claim)
  if not shared.has_seal(dirty, settings.lease) then
    return false
  elseif settings.generation then
    redis.call('ZREMRANGEBYSCORE', dirty, '+inf', '+inf')
    redis.call('ZADD', dirty, '+inf', shared.SEAL .. settings.generation, '+inf', shared.SHOP .. settings.shop_id)
    redis.call('DEL', claim)
  else
    redis.call('SET', claim, settings.holder, 'PX', settings.claim_ms)
  end
  return true
end)
