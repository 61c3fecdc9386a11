-- Describes what a shard has yet to store.
--
-- Keys      dirty set, failures
-- Reply     "<dirty carts> <age of the oldest in µs> <failing carts>"; then, for one failing
--           cart, a line with its user id and a line with "<attempts> <reason>"

local shared = require('shared')

return shared.each_call(2, function(_, dirty, failures)
  local since = tonumber(redis.call('ZRANGE', dirty, 0, 0, 'WITHSCORES')[2]) or shared.now
  local age = math.max(shared.now - since, 0)
  local reply = redis.call('HRANDFIELD', failures, 1, 'WITHVALUES')
  table.insert(reply, 1, string.format('%d %d %d', redis.call('ZCARD', dirty), age, redis.call('HLEN', failures)))
  return table.concat(reply, '\n')
end)
