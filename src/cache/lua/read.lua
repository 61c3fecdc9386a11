-- Reads carts, and keeps clean ones from expiring while they are in use.
--
-- Keys      cart
-- Settings  ttl_ms: absent to leave expiry alone
-- Argument  empty for the whole cart, or the field of the one line that is wanted
-- Reply     the hash's fields and values, one to a line

local shared = require('shared')
local ttl_ms = shared.settings.ttl_ms

return shared.each_call(1, function(line, cart)
  if ttl_ms then
    -- Renewing is a write, with its fsync, so it waits until half the time is gone.
    local left = redis.call('PTTL', cart)
    if left > 0 and left < ttl_ms / 2 and redis.call('HEXISTS', cart, 'load') == 1 then
      redis.call('PEXPIRE', cart, ttl_ms)
    end
  end
  if line == '' then
    return table.concat(redis.call('HGETALL', cart), '\n')
  end
  local load, version, value = unpack(redis.call('HMGET', cart, 'load', 'version', line))
  local fields = { 'load', load, 'version', version, value and line or nil, value or nil }
  return load and table.concat(fields, '\n') or ''
end)
