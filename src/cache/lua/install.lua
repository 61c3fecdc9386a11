-- Puts a cart that was read from MySQL in place of its lease, if the lease is still there.
--
-- Keys      cart, dirty set
-- Settings  ttl_ms
-- Argument  the lease. More follow: the user id; the head, without its epoch; and how many values
--           come last, which are the other fields and their values
-- Reply     the cart's head, or "lapsed"

local shared = require('shared')

return shared.each_call(2, function(lease, cart, dirty)
  local user, head, count = unpack(ARGV, shared.take_arguments(3))
  local first, last = shared.take_arguments(count)
  if redis.call('HGET', cart, 'lease') ~= lease or not shared.is_current(lease) then
    return 'lapsed'
  end
  head = shared.epoch .. ' ' .. head
  redis.call('DEL', cart)
  redis.call('HSET', cart, 'head', head)
  shared.call_with_all('HSET', cart, ARGV, first, last)
  redis.call('PEXPIRE', cart, shared.settings.ttl_ms)
  -- An evicted cart leaves its mark behind, which would keep the next write from clearing the TTL.
  redis.call('ZREM', dirty, user)
  return head
end)
