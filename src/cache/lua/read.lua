-- Reads carts, and keeps clean ones from expiring while they are in use.
--
-- Keys      cart
-- Settings  ttl_ms: absent to leave expiry alone
-- Argument  the head of the caller's copy; or the field of the one line that is wanted; or empty
-- Reply     "same", or the hash's fields and values, one to a line

local shared = require('shared')
local ttl_ms = shared.settings.ttl_ms

return shared.each_call(1, function(wanted, cart)
  local head = wanted ~= '' and redis.call('HGET', cart, 'head')
  if head == wanted then
    return 'same'
  elseif ttl_ms then
    -- Renewing is a write, with its fsync, so it waits until half the time is gone.
    local left = redis.call('PTTL', cart)
    if left > 0 and left < ttl_ms / 2 and redis.call('HEXISTS', cart, 'head') == 1 then
      redis.call('PEXPIRE', cart, ttl_ms)
    end
  end
  if head and string.sub(wanted, 1, 1) == ':' then
    return table.concat({ 'head', head, wanted, redis.call('HGET', cart, wanted) or '' }, '\n')
  end
  return table.concat(redis.call('HGETALL', cart), '\n')
end)
