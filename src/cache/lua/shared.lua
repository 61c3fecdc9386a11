-- What every script starts with. A script takes a batch of calls: each has the same number of
-- keys, and one or more arguments. Those follow the batch's settings in ARGV[1].

local shared = {}

local replication = redis.call('INFO', 'replication')
local _, id_starts_after = string.find(replication, 'master_replid:', 1, true)
local time = redis.call('TIME')

-- Changes whenever Redis restarts or another node is promoted: whenever it may have gone back in time.
shared.epoch = string.sub(replication, id_starts_after + 1, id_starts_after + 12)
-- In microseconds, like versions. A Lua number holds it exactly, but `tostring` does not: use %d.
shared.now = time[1] * 1000000 + time[2]
shared.settings = cjson.decode(ARGV[1])

-- Redis serves nobody else while a script runs, so a batch stops once its replies are this large.
local REPLY_BYTES = 1024 * 1024
-- `unpack` fails near 8,000 values.
local ARGUMENTS_PER_COMMAND = 1000
-- A hash with this many fields costs little more to send whole than in part.
local FEW_FIELDS = 32

local arguments_taken = 1

-- Whether a cart's `head` or `lease` field was written in this epoch.
---@param field string|false
---@return boolean
function shared.is_current(field)
  return field and string.sub(field, 1, 12) == shared.epoch
end

-- A head is "<epoch> <load token> <base version> <version>", in 12, 16, 16 and up to 16 characters:
-- short enough for Redis to keep the hash compact.
---@param head string
---@return integer
function shared.version(head)
  return tonumber(string.sub(head, 48)) --[[@as integer]]
end

---@param head string
---@return string token
---@return integer base
function shared.load(head)
  return string.sub(head, 14, 29), tonumber(string.sub(head, 31, 46)) --[[@as integer]]
end

-- How many fields the cart has; then fields and values, one to a line. With `only`, perhaps just those.
---@param cart string
---@param only string[]|nil
---@return string
function shared.describe(cart, only)
  local count = only and redis.call('HLEN', cart)
  if not only or count <= FEW_FIELDS then
    local all = redis.call('HGETALL', cart)
    return #all / 2 .. '\n' .. table.concat(all, '\n')
  end
  local reply = { count }
  for index, value in ipairs(redis.call('HMGET', cart, unpack(only))) do
    if value then
      reply[#reply + 1] = only[index] .. '\n' .. value
    end
  end
  return table.concat(reply, '\n')
end

-- Runs `command key values...` with the values from `first` to `last`, however many they are.
---@param command string
---@param key string
---@param values string[]
---@param first integer
---@param last integer
function shared.call_with_all(command, key, values, first, last)
  for from = first, last, ARGUMENTS_PER_COMMAND do
    redis.call(command, key, unpack(values, from, math.min(from + ARGUMENTS_PER_COMMAND - 1, last)))
  end
end

-- Where in ARGV a call's further arguments are. It has to take them all before it returns.
---@param count integer|string
---@return integer first
---@return integer last
function shared.take_arguments(count)
  local first = arguments_taken + 1
  arguments_taken = arguments_taken + count
  return first, arguments_taken
end

-- Answers the batch with the epoch, the time, and a string for each call that there was room for.
---@param keys_per_call integer
---@param answer fun(argument: string, ...: string): string
---@return (string|integer)[]
function shared.each_call(keys_per_call, answer)
  local replies, bytes = { shared.epoch, shared.now }, 0
  for call = 1, #KEYS / keys_per_call do
    arguments_taken = arguments_taken + 1
    local reply = answer(ARGV[arguments_taken], unpack(KEYS, (call - 1) * keys_per_call + 1, call * keys_per_call))
    replies[call + 2] = reply
    bytes = bytes + #reply
    if bytes > REPLY_BYTES then
      break
    end
  end
  return replies
end

return shared
