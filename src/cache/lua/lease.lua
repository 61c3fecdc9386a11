-- Takes a lease on a cart that is about to be read from MySQL.
--
-- The lease sits in the cart's own key, so it lasts only while nobody else loads the cart:
-- while it is there, MySQL cannot have moved past what its holder read.
--
-- Keys      cart, dirty set
-- Settings  lease: unique to this batch; lease_ms
-- Argument  user id
-- Reply     "cached", "unflushed", "fenced", or the lease, which may be another loader's

local shared = require('shared')

-- A restart or a failover voids every lease, so none is worth an fsync.
redis.set_repl(redis.REPL_NONE)

return shared.each_call(2, function(user, cart, dirty)
  local head, lease = unpack(redis.call('HMGET', cart, 'head', 'lease'))
  if shared.is_current(head) then
    return 'cached'
  elseif head and redis.call('ZSCORE', dirty, user) then
    return 'unflushed'
  elseif lease == 'fence' then
    return 'fenced'
  elseif not shared.is_current(lease) then
    lease = shared.epoch .. shared.settings.lease
    redis.call('DEL', cart)
    redis.call('HSET', cart, 'lease', lease)
  end
  redis.call('PEXPIRE', cart, shared.settings.lease_ms)
  return lease
end)
