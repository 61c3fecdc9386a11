-- Reads the versions of cached carts, of whatever epoch.
--
-- Keys      cart
-- Reply     the version, or 0 if the cart is not cached

local shared = require('shared')

return shared.each_call(1, function(_, cart)
  local head = redis.call('HGET', cart, 'head')
  return string.format('%d', head and shared.version(head) or 0)
end)
