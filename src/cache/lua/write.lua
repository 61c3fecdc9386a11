-- Applies writes. A change and its dirty mark are one step, and a dirty cart has no TTL.
-- Every check comes before the first write, because Redis does not roll a script back.
--
-- Keys      cart, dirty set
-- Settings  max_lines, max_quantity
-- Argument  a Request
-- Reply     the outcome on one line; then, unless refused, fields and values: the whole hash, or
--           just the head, or, with " 1" after the outcome, what differs from the caller's copy

local shared = require('shared')
local lines = require('lines')

---@class Request
---@field user string
---@field changes (string|integer)[]
---@field replace boolean|nil
---@field copy string|nil the head of the caller's copy, or empty; absent if it wants only the version
---@field one_of integer[]|nil
---@field none_of integer[]|nil
---@field key string|nil 16 characters for the key, 8 for the request
---@field step 'rehearse'|'offer'|'absorb'|'settle'|'complete'|'erase'|nil
---@field move_id string|nil
---@field absorbed boolean|nil
---@field orders integer|nil
---@field marker string|nil the move of an offer, or the winner of a complete

local REMEMBERED = 100

---@param plan Plan
---@param field string
---@param value string
local function set(plan, field, value)
  plan.set[#plan.set + 1], plan.set[#plan.set + 2] = field, value
end

-- Entries have one length, and start with 16 random characters.
---@param entries string|false
---@param entry string
---@return string
local function remember(entries, entry)
  return string.sub((entries or '') .. entry, -REMEMBERED * #entry)
end

---@param entries string|false
---@param entry string
---@return string|nil
local function recall(entries, entry)
  local at = entries and string.find(entries, string.sub(entry, 1, 16), 1, true)
  return at and string.sub(entries --[[@as string]], at, at + #entry - 1) or nil
end

---@param versions integer[]
---@param version integer
---@return boolean
local function contains(versions, version)
  for _, listed in ipairs(versions) do
    if listed == version then
      return true
    end
  end
  return false
end

---@param cart string
---@return integer
local function orders_of(cart)
  return tonumber(redis.call('HGET', cart, 'orders')) or 0
end

-- Raising the count closes the cart's open checkouts, once a flush stores it.
---@param plan Plan
---@param cart string
---@return string
local function count_order(plan, cart)
  local orders = string.format('%d', orders_of(cart) + 1)
  set(plan, 'orders', orders)
  return orders
end

-- An ordinary write, with whatever marker its step adds.
---@param cart string
---@param request Request
---@param version integer
---@param moving string|false
---@param next_version integer
---@return string outcome
---@return Plan|nil
local function decide(cart, request, version, moving, next_version)
  local keys = request.key and redis.call('HGET', cart, 'keys')
  local seen = keys and recall(keys, request.key)
  if seen then
    return seen == request.key and 'replayed' or 'key_reused'
  elseif moving then
    return 'moving'
  elseif request.step == 'complete' and request.orders ~= orders_of(cart) then
    return 'applied'
  elseif
    (request.one_of and not contains(request.one_of, version))
    or (request.none_of and contains(request.none_of, version))
  then
    return string.format('version_mismatch %d', version)
  end

  local plan, refusal = lines.plan(cart, request.changes, request.replace, next_version)
  if not plan then
    return refusal --[[@as string]]
  elseif request.step == 'rehearse' then
    return 'applied'
  elseif request.step == 'offer' then
    set(plan, 'moving', request.marker)
  elseif request.step == 'complete' then
    count_order(plan, cart)
    set(plan, 'winner', request.marker)
  elseif request.step == 'erase' then
    set(plan, 'erased', count_order(plan, cart))
    table.insert(plan.remove, 'keys')
    table.insert(plan.remove, 'winner')
  end
  if request.key then
    set(plan, 'keys', remember(keys or false, request.key))
  end
  return 'applied', plan
end

-- The target of a move decides once, and gives everyone who asks later the same answer.
-- A cart that is itself moving declines, so two opposite merges cannot wait for each other.
---@param cart string
---@param request Request
---@param version integer
---@param moving string|false
---@param next_version integer
---@return string outcome
---@return Plan|nil
local function absorb(cart, request, version, moving, next_version)
  local merges = redis.call('HGET', cart, 'merges')
  local absorbed, declined = request.move_id .. '+', request.move_id .. '-'
  local seen = recall(merges, absorbed)
  if seen then
    return seen == absorbed and 'applied' or 'declined'
  end
  local _, accepted = decide(cart, request, version, moving, next_version)
  local plan = accepted or { set = {}, remove = {}, version = next_version }
  set(plan, 'merges', remember(merges, accepted and absorbed or declined))
  return accepted and 'applied' or 'declined', plan
end

---@param cart string
---@param request Request
---@param _ integer
---@param moving string|false
---@param next_version integer
---@return string outcome
---@return Plan|nil
local function settle(cart, request, _, moving, next_version)
  if not moving or cjson.decode(moving).id ~= request.move_id then
    return 'applied'
  end
  local plan = lines.plan(cart, {}, request.absorbed, next_version) --[[@as Plan]]
  table.insert(plan.remove, 'moving')
  if request.absorbed then
    count_order(plan, cart)
  end
  return 'applied', plan
end

local ANSWERED_WITH_CART = { applied = true, replayed = true, declined = true }
local dirty_since = string.format('%d', shared.now)

return shared.each_call(2, function(argument, cart, dirty)
  local head, moving = unpack(redis.call('HMGET', cart, 'head', 'moving'))
  if not shared.is_current(head) then
    return 'cold'
  end

  ---@type Request
  local request = cjson.decode(argument)
  local step = (request.step == 'absorb' and absorb) or (request.step == 'settle' and settle) or decide
  local version, caller_has_cart = shared.version(head), request.copy == head
  local outcome, plan = step(cart, request, version, moving, math.max(version + 1, shared.now))

  if plan and #plan.set + #plan.remove > 0 then
    head = shared.with_version(head, plan.version)
    set(plan, 'head', head)
    shared.call_with_all('HSET', cart, plan.set)
    shared.call_with_all('HDEL', cart, plan.remove)
    if redis.call('ZADD', dirty, 'NX', dirty_since, request.user) == 1 then
      redis.call('PERSIST', cart)
    end
    if caller_has_cart then
      for _, field in ipairs(plan.remove) do
        set(plan, field, '')
      end
      return outcome .. ' 1\n' .. table.concat(plan.set, '\n')
    end
  end

  if not ANSWERED_WITH_CART[outcome] then
    return outcome
  elseif request.copy and not caller_has_cart then
    return outcome .. '\n' .. table.concat(redis.call('HGETALL', cart), '\n')
  end
  return outcome .. (caller_has_cart and ' 1' or '') .. '\nhead\n' .. head
end)
