-- Marks a cart clean, unless it changed while MySQL was storing it.
--
-- Keys      cart, dirty set, claims, failures
-- Settings  ttl_ms
-- Argument  "<load token> <stored version> <time it was read> <user id>"; the version is
--           "beaten" if MySQL holds a newer cart from another load
-- Reply     "confirmed" if every later read will show the stored version or a newer one

local shared = require('shared')

return shared.each_call(4, function(argument, cart, dirty, claims, failures)
  local token, stored, read_at, user = string.match(argument, '(%x+) (%w+) (%d+) (.+)')
  local head, lease = unpack(redis.call('HMGET', cart, 'head', 'lease'))
  redis.call('ZREM', claims, user)
  redis.call('HDEL', failures, user)

  if not head then
    redis.call('ZREM', dirty, user)
    -- Whoever holds a lease may have read MySQL before the commit, and has to read it again.
    if lease and lease ~= 'fence' then
      redis.call('DEL', cart)
    end
    return 'confirmed'
  end

  local cached_token, base = shared.load(head)
  if cached_token ~= token then
    -- The cart was loaded again meanwhile. If that was before the commit, the new copy is behind.
    if stored ~= 'beaten' and base < tonumber(stored) then
      if redis.call('ZSCORE', dirty, user) then
        return 'behind'
      end
      redis.call('DEL', cart)
    end
    return 'confirmed'
  end

  local current = shared.is_current(head)
  if stored ~= 'beaten' and shared.version(head) > tonumber(stored) then
    redis.call('ZADD', dirty, 'XX', 'GT', read_at, user)
    return current and 'confirmed' or 'stale'
  end
  redis.call('ZREM', dirty, user)
  if stored == 'beaten' or not current then
    redis.call('DEL', cart)
  else
    redis.call('PEXPIRE', cart, shared.settings.ttl_ms, 'NX')
  end
  return 'confirmed'
end)
