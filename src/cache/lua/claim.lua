-- Claims a shard's oldest dirty carts for one flusher. A claim lapses; the dirty mark stays.
--
-- Keys      dirty set, claims, failures
-- Settings  older_than_us, limit, claim_us
-- Reply     a line for each cart: "+" or, if it failed before, "!"; then the user id

local shared = require('shared')
local settings = shared.settings

-- A claim only saves two flushers from doing the same work, so none is worth an fsync.
redis.set_repl(redis.REPL_NONE)

return shared.each_call(3, function(_, dirty, claims, failures)
  redis.call('ZREMRANGEBYSCORE', claims, '-inf', shared.now)
  local taken = redis.call('ZCARD', claims)
  local any_failed = redis.call('EXISTS', failures) == 1
  local due = redis.call(
    'ZRANGE', dirty, '-inf', shared.now - settings.older_than_us, 'BYSCORE', 'LIMIT', 0, settings.limit + taken
  )
  local lapses = string.format('%d', shared.now + settings.claim_us)
  local claimed = {}
  for _, user in ipairs(due) do
    if #claimed < settings.limit and redis.call('ZADD', claims, 'NX', lapses, user) == 1 then
      local failed = any_failed and redis.call('HEXISTS', failures, user) == 1
      claimed[#claimed + 1] = (failed and '!' or '+') .. user
    end
  end
  return table.concat(claimed, '\n')
end)
