-- The requests that wrk sends. Arguments: key, kind, user prefix, users, lines in a cart, seed.

---@type string, string, string, integer, integer, string
local headers, kind, prefix, users, lines, seed
local sent = 0

---@param arguments string[]
function init(arguments)
  headers = ' HTTP/1.1\r\nHost: shop\r\nAuthorization: Bearer ' .. arguments[1] .. '\r\n'
  kind, prefix, seed = arguments[2], arguments[3], arguments[6]
  users, lines = tonumber(arguments[4]) or 1, tonumber(arguments[5]) or 1
  math.randomseed(tonumber(seed) or 0)
  if kind == 'minimal' then
    headers = headers .. 'Prefer: return=minimal\r\n'
  end
end

---@return string
function request()
  sent = sent + 1
  local user = kind == 'spread' and sent % users or math.random(0, users - 1)
  local cart = '/v1/carts/' .. prefix .. user
  if kind == 'get' or (kind == 'mixed' and math.random() < 0.8) then
    return 'GET ' .. cart .. headers .. '\r\n'
  end
  local line = math.random() < 0.8 and user % lines or math.random(0, lines - 1)
  local body = '{"quantity":' .. math.random(1, 999) .. '}'
  local key = kind == 'keyed' and ('Idempotency-Key: ' .. seed .. '-' .. sent .. '\r\n') or ''
  local about_body = 'Content-Type: application/json\r\nContent-Length: ' .. #body .. '\r\n\r\n'
  return 'PUT ' .. cart .. '/items/product-' .. line .. headers .. key .. about_body .. body
end

---@param summary { requests: integer, duration: integer, errors: table<string, integer> }
---@param latency { percentile: fun(self, percent: number): number }
function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do
    errors = errors + count
  end
  local form = '{"requests":%d,"seconds":%f,"errors":%d,"p50_ms":%f,"p99_ms":%f}'
  local p50, p99 = latency:percentile(50) / 1e3, latency:percentile(99) / 1e3
  print(string.format(form, summary.requests, summary.duration / 1e6, errors, p50, p99))
end
