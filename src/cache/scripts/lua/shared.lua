-- What every script starts with.
--
-- A script answers a batch of calls, each of which has the same number of keys. Its first argument holds
-- MessagePack values end to end: the batch's settings, and then one for each call. The second is its name.

local shared = {}

-- `unpack` fails near 8,000 values.
local VALUES_PER_COMMAND = 1000
-- Redis serves nobody else while a script runs, so past this many bytes large carts wait for the next batch.
local FETCH_BYTES = 1024 * 1024
local FEW_FIELDS = 32

-- Members of the dirty set that are no marks start with a space, as no user id does, and have the score +inf.
shared.SEAL = ' seal '
shared.SHOP = ' shop '

local replication = redis.call('INFO', 'replication')
if not string.find(replication, 'role:master', 1, true) then
  error({ err = 'READONLY this server is a replica' })
end
local _, id_label_end = string.find(replication, 'master_replid:', 1, true)
-- It changes whenever Redis restarts or another node is promoted: whenever Redis may have gone back in time.
shared.replication_id = string.match(replication, '%x%x%x%x%x%x%x%x%x%x%x%x', id_label_end)

local arguments = { cmsgpack.unpack(ARGV[1]) }
shared.settings = arguments[1]

local now
local fetched_bytes = 0

---@param text string
---@param prefix string
---@return boolean
function shared.starts_with(text, prefix)
  return string.find(text, prefix, 1, true) == 1
end

---@param cart string
---@return string
function shared.user_of(cart)
  return string.match(cart, '}:cart:(.*)')
end

-- In µs. It only schedules work, so nothing is lost when it steps.
---@return integer
function shared.now()
  if not now then
    local time = redis.call('TIME')
    now = time[1] * 1000000 + time[2]
  end
  return now
end

-- Whether the seal has this name, a generation or a lease, and Redis has not gone back in time since.
---@param dirty string
---@param name string
---@return boolean
function shared.has_seal(dirty, name)
  return shared.starts_with(name, shared.replication_id) and redis.call('ZSCORE', dirty, shared.SEAL .. name) ~= false
end

-- Whether `holder` may take a claim. One that would outlast `ms` is from before a step of the clock.
---@param claim string
---@param holder string
---@param ms integer
---@return boolean
function shared.is_free(claim, holder, ms)
  local current = redis.call('GET', claim)
  return not current or current == holder or redis.call('PTTL', claim) > ms
end

---@param user string
---@param dirty string
---@param failures string
function shared.unmark(user, dirty, failures)
  redis.call('ZREM', dirty, user)
  redis.call('HDEL', failures, user)
end

-- The cart's fields and values, one to a line; or nil if this batch has no room left for them.
---@param cart string
---@return string|nil
function shared.fetch(cart)
  if fetched_bytes > FETCH_BYTES and (fetched_bytes > 4 * FETCH_BYTES or redis.call('HLEN', cart) > FEW_FIELDS) then
    return nil
  end
  local text = table.concat(redis.call('HGETALL', cart), '\n')
  fetched_bytes = fetched_bytes + #text
  return text
end

-- Runs `command key values...`, however many the values are.
---@param command string
---@param key string
---@param values string[]
function shared.call_with_all(command, key, values)
  for first = 1, #values, VALUES_PER_COMMAND do
    redis.call(command, key, unpack(values, first, math.min(first + VALUES_PER_COMMAND - 1, #values)))
  end
end

-- Returns the replies of the calls that succeeded, and the number and error of each that did not.
---@param keys_per_call integer
---@param answer fun(call: any, ...: string): any
---@return string
function shared.each_call(keys_per_call, answer)
  local replies = {}
  local failures = {}
  for call = 1, #KEYS / keys_per_call do
    local last_key = call * keys_per_call
    local succeeded, reply = pcall(answer, arguments[call + 1], unpack(KEYS, last_key - keys_per_call + 1, last_key))
    if succeeded then
      replies[#replies + 1] = reply
    else
      failures[#failures + 1] = { call - 1, type(reply) == 'table' and reply.err or tostring(reply) }
      -- The call may have failed while it had replication turned off.
      redis.set_repl(redis.REPL_ALL)
    end
  end
  return cmsgpack.pack({ replies, failures })
end

return shared
