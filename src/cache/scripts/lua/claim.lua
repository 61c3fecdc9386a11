-- Lists a shard's carts that are due for a flush, and claims the shard for one flusher. A claim lapses; marks stay.
--
-- Keys      dirty set, failures, claim
-- Call      the shard's generation
-- Settings and replies are in marks.rs.

local shared = require('shared')
local settings = shared.settings

local FIRST_RETRY_US = 500000
local LONGEST_RETRY_US = 8000000
-- How long `status` goes on naming a cart that is not dirty, and could not be read.
local REPORT_US = 60000000

---@param failure string
---@return number attempts, number us_since_the_last
local function parse(failure)
  local attempts, time = string.match(failure, '(%d+) (%d+)')
  return tonumber(attempts) or 0, math.abs(shared.now() - (tonumber(time) or 0))
end

---@param dirty string
---@param failures string
local function forget_an_old_failure(dirty, failures)
  local user, failure = unpack(redis.call('HRANDFIELD', failures, 1, 'WITHVALUES'))
  if user and select(2, parse(failure)) > REPORT_US and not redis.call('ZSCORE', dirty, user) then
    redis.call('HDEL', failures, user)
  end
end

return shared.each_call(3, function(generation, dirty, failures, claim)
  local due = { waiting = {}, failing = {} }
  if not (shared.has_seal(dirty, generation) and shared.is_free(claim, settings.holder, settings.claim_ms)) then
    return due
  end
  forget_an_old_failure(dirty, failures)
  local failure_count = redis.call('HLEN', failures)
  -- A mark from the future is due too, so that a step of the clock holds up no cart.
  for _, scores in ipairs({ { '-inf', shared.now() - settings.age_us }, { shared.now() + 1, '(+inf' } }) do
    local users = redis.call('ZRANGE', dirty, scores[1], scores[2], 'BYSCORE', 'LIMIT', 0, settings.limit + failure_count)
    for _, user in ipairs(settings.limit > 0 and users or {}) do
      local failure = failure_count > 0 and redis.call('HGET', failures, user)
      if not failure then
        table.insert(due.waiting, user)
      else
        local attempts, waited_us = parse(failure)
        if waited_us > math.min(FIRST_RETRY_US * 2 ^ (attempts - 1), LONGEST_RETRY_US) then
          table.insert(due.failing, user)
        end
      end
    end
  end

  -- A claim only saves two flushers from doing the same work, so none is worth replicating.
  redis.set_repl(redis.REPL_NONE)
  if #due.waiting + #due.failing > 0 then
    redis.call('SET', claim, settings.holder, 'PX', settings.claim_ms)
  else
    redis.call('DEL', claim)
  end
  redis.set_repl(redis.REPL_ALL)
  return due
end)
