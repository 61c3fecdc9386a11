-- Writes each cart's next version, if the cart is still the one that it was worked out from.
-- A change and its dirty mark are one step, and a dirty cart has no TTL.
--
-- Keys      cart, dirty set, turn
-- Settings  writer: unique to the instance; turn_ms
-- Argument  the head that the caller expects, or empty. More follow: the user id; Options, or empty;
--           and how many values come last, which are the fields to set and their values
-- Reply     "written", "cold", "wait", or the cart, as `shared.describe` gives it

local shared = require('shared')

---@class Options
---@field remove string[]|nil fields
---@field only string[]|nil the fields that the caller needs, if its head is wrong
---@field fetched boolean|nil whether the caller has the head from its last call

local NO_OPTIONS = {}
local writer, dirty_since = shared.settings.writer, string.format('%d', shared.now)

return shared.each_call(3, function(expected, cart, dirty, turn)
  local user, json, count = unpack(ARGV, shared.take_arguments(3))
  local first, last = shared.take_arguments(count)
  ---@type Options
  local options = json == '' and NO_OPTIONS or cjson.decode(json)

  local head = redis.call('HGET', cart, 'head')
  if not shared.is_current(head) then
    return 'cold'
  end
  -- An instance that writes without pause always has the latest head, and would starve the others.
  local holder, held_user = redis.call('GET', turn), nil
  if holder then
    holder, held_user = string.match(holder, '(%x+) (.+)')
  end
  if held_user == user and holder ~= writer then
    return 'wait'
  elseif head ~= expected then
    if options.fetched then
      redis.call('SET', turn, writer .. ' ' .. user, 'NX', 'PX', shared.settings.turn_ms)
    end
    return shared.describe(cart, options.only)
  elseif held_user == user then
    redis.call('DEL', turn)
  end

  if first <= last then
    -- First, because a line that was removed and added again is in both lists.
    if options.remove then
      shared.call_with_all('HDEL', cart, options.remove, 1, #options.remove)
    end
    shared.call_with_all('HSET', cart, ARGV, first, last)
    if redis.call('ZADD', dirty, 'NX', dirty_since, user) == 1 then
      redis.call('PERSIST', cart)
    end
  end
  return 'written'
end)
