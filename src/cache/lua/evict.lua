-- Takes a clean cart out of Redis. A fence left in its place keeps it from being loaded.
--
-- Keys      cart, dirty set
-- Settings  fence_ms: absent for no fence, which also lifts one
-- Argument  user id
-- Reply     "evicted" or "dirty"

local shared = require('shared')

return shared.each_call(2, function(user, cart, dirty)
  if redis.call('ZSCORE', dirty, user) then
    return 'dirty'
  end
  redis.call('DEL', cart)
  if shared.settings.fence_ms then
    redis.call('HSET', cart, 'lease', 'fence')
    redis.call('PEXPIRE', cart, shared.settings.fence_ms)
  end
  return 'evicted'
end)
