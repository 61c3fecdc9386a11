-- Under a recovery's lease, makes a cart dirty in the new generation, or drops it.
--
-- Keys      cart, dirty set
-- Settings  lease
-- Calls and replies are in rebuilding.rs.

local shared = require('shared')

-- By dirty set. Nothing here takes a lease away, so one look at each shard's is enough.
---@type table<string, boolean>
local has_lease = {}

return shared.each_call(2, function(call, cart, dirty)
  has_lease[dirty] = has_lease[dirty] or shared.has_seal(dirty, shared.settings.lease)
  if not has_lease[dirty] then
    return 'lease_lost'
  end
  -- A dirty cart takes writes without a look at the seal.
  local head = call.expected and redis.pcall('HGET', cart, 'head')
  local has_head = type(head) == 'string'
  if (has_head and head ~= call.expected) or (call.keeps_fields and not has_head) then
    return 'changed'
  end
  redis.call(call.keeps_fields and 'PERSIST' or 'DEL', cart)
  if #call.set == 0 then
    redis.call('ZREM', dirty, shared.user_of(cart))
  else
    shared.call_with_all('HSET', cart, call.set)
    redis.call('ZADD', dirty, 'NX', shared.now(), shared.user_of(cart))
  end
  return 'done'
end)
