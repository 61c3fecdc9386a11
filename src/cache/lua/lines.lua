-- The rules for quantities and lines. Works out what a write would do, and writes nothing.
--
-- A line is the field ":<product id>[<tab><attributes>]" with the value "<quantity> <added at>".

local shared = require('shared')
local max_quantity, max_lines = shared.settings.max_quantity, shared.settings.max_lines

local OTHER_FIELDS = { 'head', 'orders', 'erased', 'winner', 'keys', 'merges', 'moving' }

---@class Plan
---@field set string[] fields and values
---@field remove string[] fields
---@field version integer the cart's next version

local lines = {}

-- A limit refuses only growth, so that lowering it never stops a cart from shrinking.
---@param op string
---@param quantity integer
---@param amount integer
---@return integer|nil quantity
---@return string|nil refusal
local function apply(op, quantity, amount)
  if op == 'set' then
    if amount > max_quantity and amount > quantity then
      return nil, 'quantity_too_large'
    end
    return amount
  elseif op == 'add' then
    if quantity + amount > max_quantity then
      return nil, amount > max_quantity and 'quantity_too_large' or 'quantity_limit'
    end
    return quantity + amount
  elseif op == 'subtract' then
    return math.max(quantity - amount, 0)
  elseif op == 'sum' then
    return math.max(math.min(quantity + amount, max_quantity), quantity, amount)
  elseif op == 'max' then
    return math.max(quantity, amount)
  elseif op == 'keep' and quantity > 0 then
    return quantity
  end
  return amount
end

---@param cart string
---@return integer
local function count(cart)
  local fields = redis.call('HLEN', cart)
  for _, value in ipairs(redis.call('HMGET', cart, unpack(OTHER_FIELDS))) do
    if value then
      fields = fields - 1
    end
  end
  return fields
end

-- Each new line takes a tick of the version as its time, so those times are unique and in order.
---@param cart string
---@param changes (string|integer)[] op, field and amount of each change, end to end
---@param replace boolean|nil whether to remove the lines that no change names
---@param version integer the lowest version the cart can take next
---@return Plan|nil
---@return string|nil refusal
function lines.plan(cart, changes, replace, version)
  local named, tick = {}, version
  for i = 1, #changes, 3 do
    local field = changes[i + 1]
    local line = named[field]
    if not line then
      local value = redis.call('HGET', cart, field)
      local quantity, added_at = string.match(value or '0 ', '(%d+) (%d*)')
      line = { was = value, quantity = tonumber(quantity), added_at = added_at }
      named[field] = line
    end
    local quantity, refusal = apply(changes[i] --[[@as string]], line.quantity, changes[i + 2] --[[@as integer]])
    if not quantity then
      return nil, string.format('%s %d', refusal, (i - 1) / 3)
    end
    if line.quantity == 0 and quantity > 0 then
      line.added_at, tick = string.format('%d', tick), tick + 1
    end
    line.quantity = quantity
  end

  local set, remove, added = {}, {}, 0
  for field, line in pairs(named) do
    local value = line.quantity > 0 and string.format('%d %s', line.quantity, line.added_at)
    if value and value ~= line.was then
      set[#set + 1], set[#set + 2] = field, value
      added = added + (line.was and 0 or 1)
    elseif line.was and not value then
      remove[#remove + 1] = field
    end
  end
  if replace then
    for _, field in ipairs(redis.call('HKEYS', cart)) do
      if string.sub(field, 1, 1) == ':' and not named[field] then
        remove[#remove + 1] = field
      end
    end
  end
  if added > #remove and count(cart) + added - #remove > max_lines then
    return nil, 'too_many_lines'
  end
  return { set = set, remove = remove, version = math.max(version, tick - 1) }
end

return lines
