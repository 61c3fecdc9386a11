-- Shows a recovery what Redis holds of a cart: its head and its mark, and the whole hash if its layout is earlier.
--
-- Keys      cart, dirty set
-- Replies are in rebuilding.rs.

local shared = require('shared')

return shared.each_call(2, function(_, cart, dirty)
  local head = redis.pcall('HGET', cart, 'head')
  local found = { head = type(head) == 'string' and head or '' }
  found.mark = tonumber(redis.call('ZSCORE', dirty, shared.user_of(cart)))
  if found.head ~= '' and not string.find(found.head, '^%x+:%x+$') then
    found.text = shared.fetch(cart) or ''
  end
  return found
end)
