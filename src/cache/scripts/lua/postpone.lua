-- Records that a cart could not be stored or read, as `<attempts> <time> <reason>`.
--
-- Keys      cart, failures
-- Call      the reason
-- Reply     how many times in a row it has failed

local shared = require('shared')

return shared.each_call(2, function(reason, cart, failures)
  local user = shared.user_of(cart)
  local attempts = tonumber(string.match(redis.call('HGET', failures, user) or '0', '%d+')) + 1
  redis.call('HSET', failures, user, string.format('%d %.0f %s', attempts, shared.now(), reason))
  return attempts
end)
