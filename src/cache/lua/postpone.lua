-- Records that a dirty cart could not be stored, and keeps flushers off it for a while.
--
-- Keys      dirty set, claims, failures
-- Argument  { user, reason }
-- Reply     how many times in a row it has failed

local shared = require('shared')

local FIRST_WAIT_US, LONGEST_WAIT_US = 500000, 8000000

return shared.each_call(3, function(argument, dirty, claims, failures)
  local request = cjson.decode(argument)
  if not redis.call('ZSCORE', dirty, request.user) then
    return '0'
  end
  local attempts = tonumber(string.match(redis.call('HGET', failures, request.user) or '0', '%d+')) + 1
  local wait = math.min(FIRST_WAIT_US * 2 ^ (attempts - 1), LONGEST_WAIT_US)
  redis.call('HSET', failures, request.user, attempts .. ' ' .. request.reason)
  redis.call('ZADD', claims, shared.now + wait, request.user)
  return tostring(attempts)
end)
