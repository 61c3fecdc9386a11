-- Reads carts, and keeps clean ones from expiring while they are in use.
--
-- Keys      cart
-- Settings  ttl_ms: absent to leave expiry alone
-- Argument  the head of the caller's copy, or empty; then, after a tab, the field of the one line
--           that is wanted, if there is one
-- Reply     "same", or the cart, as `shared.describe` gives it

local shared = require('shared')
local ttl_ms = shared.settings.ttl_ms

return shared.each_call(1, function(argument, cart)
  local head = redis.call('HGET', cart, 'head')
  if head == argument then
    return 'same'
  elseif not head then
    return ''
  end
  local copy, line = string.match(argument, '([^\t]*)\t(.+)')
  if head == copy then
    return 'same'
  elseif ttl_ms then
    -- Renewing is a write, with its fsync, so it waits until half the time is gone.
    local left = redis.call('PTTL', cart)
    if left > 0 and left < ttl_ms / 2 then
      redis.call('PEXPIRE', cart, ttl_ms)
    end
  end
  return shared.describe(cart, line and { 'head', line })
end)
