-- Puts a lease in the place of a shard's seal, if that is still the one that the caller found. Says whether it did.
-- Another recovery's lease is taken over only once its claim has lapsed.
--
-- Keys      dirty set, failures, claim
-- Settings and calls are in seals.rs.

local shared = require('shared')
local settings = shared.settings

return shared.each_call(3, function(call, dirty, failures, claim)
  local found, is_lease = unpack(call)
  local seal = ''
  for _, member in ipairs(redis.call('ZRANGE', dirty, '+inf', '+inf', 'BYSCORE')) do
    seal = shared.starts_with(member, shared.SEAL) and string.sub(member, #shared.SEAL + 1) or seal
  end
  if seal ~= found or (is_lease and not shared.is_free(claim, settings.holder, settings.claim_ms)) then
    return false
  end
  redis.call('ZREM', dirty, shared.SEAL .. found)
  redis.call('ZADD', dirty, '+inf', shared.SEAL .. settings.lease, '+inf', shared.SHOP .. settings.shop_id)
  redis.call('SET', claim, settings.holder, 'PX', settings.claim_ms)
  redis.call('DEL', failures)
  return true
end)
