-- The requests of every workload. workload.rs describes them, and load.rs passes the settings in the environment.
-- Each of wrk's threads has a Lua state of its own, and sends to one instance.

local ffi = require('ffi')

local CROWD = 2000
local REQUESTS_OF_A_SHOPPER = 10
local SHARE_OF_READS = 0.8
local SHARE_OF_FAVOURITE_LINE = 0.8
-- A prime. Shoppers who follow each other are this far apart in the tables, so they share no page.
local STRIDE = 7919
local SAMPLE_EVERY = 101
local SAMPLE_SIZE = 500

---@param name string
---@return string
local function setting(name)
  return os.getenv(name) or error(name .. ' is not set')
end

---@param name string
---@return integer
local function number(name)
  return math.floor(assert(tonumber(setting(name))))
end

local workload = setting('WORKLOAD')
local prefix = setting('PREFIX')
local users = number('USERS')
local lines = number('LINES')
local seed = number('SEED')
local first_position = number('POSITION')
local headers = ' HTTP/1.1\r\nHost: shop\r\nAuthorization: Bearer ' .. setting('KEY') .. '\r\n'

---@type { host: string, port: string }[]
local instances = {}
for host, port in setting('ADDRESSES'):gmatch('(%S+):(%d+)') do
  table.insert(instances, { host = host, port = port })
end

---@class Thread
---@field addr userdata
---@field get fun(self, name: string): any
---@field set fun(self, name: string, value: any)

---@type Thread[]
local threads = {}

-- How many requests each thread has sent, in memory that they share. So all threads serve the same
-- crowd however their speeds differ, and each shopper's requests reach every instance.
---@type table<integer, number>
local sent = ffi.new('double[?]', #instances + 1) --[[@as table]]
---@type integer
local own_index

---@param thread Thread
function setup(thread)
  table.insert(threads, thread)
  local instance = instances[#threads]
  thread.addr = wrk.lookup(instance.host, instance.port)[1]
  thread:set('index', #threads)
  thread:set('sent_address', tonumber(ffi.cast('uintptr_t', sent)))
  thread:set('sample', {})
end

-- Counts a request, and returns its number among those of all threads.
---@return number
local function next_position()
  sent[own_index] = sent[own_index] + 1
  local position = first_position
  for thread = 1, #instances do
    position = position + sent[thread]
  end
  return position
end

---@param position number
---@return number
local function pick_user(position)
  if workload == 'shop' then
    local shopper = math.floor(position / REQUESTS_OF_A_SHOPPER) + math.random(CROWD)
    return shopper * STRIDE % users
  elseif workload == 'spread' or workload == 'crawl' then
    return position * STRIDE % users
  end
  return math.random(0, users - 1)
end

---@param cart string
---@param user number
---@return string
local function set_quantity(cart, user)
  local line = math.random() < SHARE_OF_FAVOURITE_LINE and user % lines or math.random(0, lines - 1)
  local fields = '"quantity":' .. math.random(999)
  local extra = ''
  if workload == 'keyed' then
    extra = string.format('Idempotency-Key: %d-%d-%d\r\n', seed, own_index, sent[own_index])
  elseif workload == 'minimal' then
    extra = 'Prefer: return=minimal\r\n'
  elseif workload == 'metadata' then
    fields = fields .. ',"metadata":{"currency":"EUR","unit_price":' .. math.random(9999) .. '}'
  end
  local form = 'PUT %s/items/product-%d%s%sContent-Type: application/json\r\nContent-Length: %d\r\n\r\n{%s}'
  return string.format(form, cart, line, headers, extra, #fields + 2, fields)
end

---@return string
function request()
  local user = pick_user(next_position())
  local user_id = string.format('%s%07d', prefix, user)
  if sent[own_index] % SAMPLE_EVERY == 1 and #sample < SAMPLE_SIZE then
    table.insert(sample, user_id)
  end
  local cart = '/v1/carts/' .. user_id
  if workload == 'get' or workload == 'crawl' or (workload == 'shop' and math.random() < SHARE_OF_READS) then
    return 'GET ' .. cart .. headers .. '\r\n'
  elseif workload == 'checkouts' then
    return 'GET ' .. cart .. '/checkouts' .. headers .. '\r\n'
  end
  return set_quantity(cart, user)
end

function init()
  own_index = index
  sent = ffi.cast('double *', ffi.cast('uintptr_t', sent_address)) --[[@as table]]
  math.randomseed(seed + own_index)
  -- wrk cannot send at set times. For a paced run it only prints the requests, and arrivals.rs sends them.
  if os.getenv('PRINT') then
    for _ = 1, number('PRINT') do
      io.write(request(), '\0')
    end
    os.exit(0)
  end
end

---@param summary { requests: integer, duration: integer, errors: table<string, integer> }
---@param latency { percentile: fun(self, percent: number): number }
function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do
    errors = errors + count
  end
  local sampled = {}
  for _, thread in ipairs(threads) do
    for _, user_id in ipairs(thread:get('sample')) do
      table.insert(sampled, '"' .. user_id .. '"')
    end
  end
  print(string.format(
    '{"requests":%d,"seconds":%f,"errors":%d,"p50_ms":%f,"p99_ms":%f,"cpu_seconds":%f,"users":[%s]}',
    summary.requests,
    summary.duration / 1e6,
    errors,
    latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3,
    os.clock(),
    table.concat(sampled, ',')
  ))
end
