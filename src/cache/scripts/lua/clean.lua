-- Marks a cart clean, unless it changed while MySQL was storing it.
--
-- Keys      cart, dirty set, failures
-- Calls are in flushing.rs.

local shared = require('shared')

return shared.each_call(3, function(call, cart, dirty, failures)
  local stored_head, note, ttl_ms = unpack(call)
  local user = shared.user_of(cart)
  local head, is_dirty = unpack(redis.call('HMGET', cart, 'head', 'stored'))
  if head == stored_head then
    redis.call('HDEL', cart, 'stored', 'events')
    redis.call('PEXPIRE', cart, ttl_ms, 'LT')
    shared.unmark(user, dirty, failures)
  elseif is_dirty then
    -- Its next flush is due a whole interval from now.
    redis.call('HSET', cart, 'stored', note)
    redis.call('ZADD', dirty, 'XX', shared.now(), user)
    redis.call('HDEL', failures, user)
  end
  return true
end)
