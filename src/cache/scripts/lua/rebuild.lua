-- Under a recovery's lease, makes a cart dirty in the new generation, or drops it.
--
-- Keys      cart, dirty set
-- Settings  lease
-- Calls and replies are in rebuilding.rs.

local shared = require('shared')

return shared.each_call(2, function(call, cart, dirty)
  if not shared.has_seal(dirty, shared.settings.lease) then
    return 'lease_lost'
  end
  -- A dirty cart takes writes without a look at the seal.
  local head = call.expected and redis.pcall('HGET', cart, 'head')
  if type(head) == 'string' and head ~= call.expected then
    return 'changed'
  end
  if not call.keeps_fields then
    redis.call('DEL', cart)
  end
  if #call.set == 0 then
    redis.call('ZREM', dirty, shared.user_of(cart))
  elseif call.keeps_fields and type(head) ~= 'string' then
    return 'changed'
  else
    shared.call_with_all('HSET', cart, call.set)
    redis.call('PERSIST', cart)
    redis.call('ZADD', dirty, 'NX', shared.now(), shared.user_of(cart))
  end
  return 'done'
end)
