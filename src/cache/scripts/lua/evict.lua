-- Takes a cart out of Redis, and says whether it did. A mark stays, so that the cart comes back from the journal.
--
-- Keys      cart, dirty set
-- Call      whether to do it even if the cart is dirty

local shared = require('shared')

return shared.each_call(2, function(even_if_dirty, cart, dirty)
  if not even_if_dirty and redis.call('ZSCORE', dirty, shared.user_of(cart)) then
    return false
  end
  redis.call('DEL', cart)
  return true
end)
