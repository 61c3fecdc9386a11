-- Every read and write of a cart: compares its head with the one that the caller expects, and only then changes it.
-- A change and its dirty mark are one step, and a dirty cart has no TTL.
--
-- Keys      cart, dirty set
-- Settings, calls and replies are in swap.rs.
--
-- It keeps two notes in the cart's hash:
--   stored  present while the cart is marked: what the tables are known to have of it
--   turn    the writer that has lost a race for this cart twice, and goes next

local shared = require('shared')
local settings = shared.settings

---@class Swap
---@field expected string a head, a lease, or only the generation
---@field set string[]|nil fields and values
---@field remove string[]|nil fields
---@field ttl_ms integer|nil for a cart that stays clean
---@field stored string|nil the note, should the cart be clean. Only a write has it, even one that changes nothing.
---@field claims_turn boolean|nil
---@field ignores_turn boolean|nil

---@param call Swap
---@return string
local function generation_of(call)
  return string.match(call.expected, '%x*')
end

-- HSET comes first: it is what a full Redis refuses, and then nothing has changed.
---@param call Swap
---@param cart string
local function edit(call, cart)
  shared.call_with_all('HSET', cart, call.set)
  if call.remove then
    shared.call_with_all('HDEL', cart, call.remove)
  end
end

-- The cart is as the caller expected, so what the caller worked out from it stands.
---@param call Swap
---@param cart string
---@param dirty string
---@param stored string|false
local function accept(call, cart, dirty, stored)
  if not call.set then
    if call.ttl_ms then
      -- A dirty cart has no TTL to renew.
      redis.call('PEXPIRE', cart, call.ttl_ms, 'XX')
    end
  elseif call.ttl_ms then
    edit(call, cart)
    redis.call('PEXPIRE', cart, call.ttl_ms)
  elseif stored then
    -- It has its mark, and needs nothing from the seal. A recovery either finds this write's entry or fences it.
    edit(call, cart)
  elseif shared.has_seal(dirty, generation_of(call)) then
    stored = call.stored or ''
    table.insert(call.set, 'stored')
    table.insert(call.set, stored)
    edit(call, cart)
    redis.call('ZADD', dirty, 'NX', shared.now(), shared.user_of(cart))
    redis.call('PERSIST', cart)
  else
    return 'unsealed'
  end
  return stored and { dirty = stored } or 'same'
end

-- The lease sits in the cart's own key, so it lasts only while nobody else loads the cart: while it is there,
-- MySQL cannot have moved past what its holder read.
---@param generation string
---@param cart string
---@param dirty string
---@param old string|false a lease, or the head of another generation
local function grant_lease(generation, cart, dirty, old)
  if not shared.has_seal(dirty, generation) then
    return 'unsealed'
  elseif redis.call('ZSCORE', dirty, shared.user_of(cart)) then
    -- The cart is gone with writes that only the journal has.
    redis.call('ZREM', dirty, shared.SEAL .. generation)
    return 'unsealed'
  end
  local lease = old
  if not (lease and shared.starts_with(lease, generation)) then
    lease = generation .. '-' .. settings.token
    if redis.call('EXISTS', cart) == 1 then
      redis.call('DEL', cart)
    end
  end
  -- A restart or a failover voids every lease, so none is worth an fsync.
  redis.set_repl(redis.REPL_NONE)
  redis.call('HSET', cart, 'lease', lease)
  redis.call('PEXPIRE', cart, settings.lease_ms)
  redis.set_repl(redis.REPL_ALL)
  return { lease = lease }
end

return shared.each_call(2, function(call, cart, dirty)
  if not shared.starts_with(call.expected, shared.replication_id) then
    return 'unsealed'
  end
  local head, stored, turn
  if call.stored then
    head, stored, turn = unpack(redis.call('HMGET', cart, 'head', 'stored', 'turn'))
  else
    head = redis.call('HGET', cart, 'head')
  end

  -- A writer that never pauses always has the latest head, and would starve the others.
  if turn and turn ~= settings.writer and not call.ignores_turn then
    return 'wait'
  elseif head == call.expected then
    local reply = accept(call, cart, dirty, stored)
    if turn then
      redis.call('HDEL', cart, 'turn')
    end
    return reply
  elseif head and shared.starts_with(head, generation_of(call)) then
    if call.claims_turn then
      redis.call('HSET', cart, 'turn', settings.writer)
    end
    local text = shared.fetch(cart)
    return text and { cart = text } or 'no_room'
  end

  local lease = not head and redis.call('HGET', cart, 'lease')
  if lease == call.expected then
    call.remove = { 'lease' }
    return accept(call, cart, dirty, false)
  end
  return grant_lease(generation_of(call), cart, dirty, lease or head)
end)
