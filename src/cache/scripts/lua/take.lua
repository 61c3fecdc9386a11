-- Reads a cart for a flush, provided that its shard is sealed.
--
-- Keys      cart, dirty set
-- Calls and replies are in flushing.rs.

local shared = require('shared')

return shared.each_call(2, function(call, cart, dirty)
  local generation, local_head = unpack(call)
  if not shared.has_seal(dirty, generation) then
    return 'unsealed'
  end
  local head = redis.call('HGET', cart, 'head')
  if head and shared.starts_with(head, generation) then
    local text = head ~= local_head and shared.fetch(cart)
    return head == local_head and 'same' or text and { cart = text } or 'no_room'
  elseif redis.call('ZSCORE', dirty, shared.user_of(cart)) then
    -- The cart is gone with writes that only the journal has.
    redis.call('ZREM', dirty, shared.SEAL .. generation)
    return 'unsealed'
  end
  return 'absent'
end)
