-- Describes what a shard has yet to store.
--
-- Keys      dirty set, failures
-- Replies are in backlog.rs.

local shared = require('shared')

return shared.each_call(2, function(_, dirty, failures)
  local oldest = tonumber(redis.call('ZRANGE', dirty, '-inf', '(+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2])
  local backlog = {
    dirty_carts = redis.call('ZCOUNT', dirty, '-inf', '(+inf'),
    oldest_us = oldest and math.max(shared.now() - oldest, 0) or 0,
    failing_carts = redis.call('HLEN', failures),
  }
  local user, failure = unpack(redis.call('HRANDFIELD', failures, 1, 'WITHVALUES'))
  if user then
    local attempts, reason = string.match(failure, '(%d+) %d* ?(.*)')
    backlog.failing = { user_id = user, attempts = tonumber(attempts), reason = reason }
  end
  return backlog
end)
