-- Puts a cart that was read from MySQL in place of its lease, if the lease is still there.
--
-- Keys      cart, dirty set
-- Settings  ttl_ms
-- Argument  { user, lease, head: all but the epoch, fields: names and values }
-- Reply     the cart's head, or "lapsed"

local shared = require('shared')

return shared.each_call(2, function(argument, cart, dirty)
  local request = cjson.decode(argument)
  if redis.call('HGET', cart, 'lease') ~= request.lease or not shared.is_current(request.lease) then
    return 'lapsed'
  end
  local head = shared.epoch .. ' ' .. request.head
  redis.call('DEL', cart)
  redis.call('HSET', cart, 'head', head)
  shared.call_with_all('HSET', cart, request.fields)
  redis.call('PEXPIRE', cart, shared.settings.ttl_ms)
  -- An evicted cart leaves its mark behind, which would keep the next write from clearing the TTL.
  redis.call('ZREM', dirty, request.user)
  return head
end)
