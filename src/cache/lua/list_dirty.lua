-- Lists the carts of a shard that were dirty by a given time, claimed or not.
--
-- Keys      dirty set
-- Settings  limit
-- Argument  "<time> <how many to skip>"
-- Reply     a user id on each line

local shared = require('shared')

return shared.each_call(1, function(argument, dirty)
  local time, skip = string.match(argument, '(%d+) (%d+)')
  return table.concat(redis.call('ZRANGE', dirty, '-inf', time, 'BYSCORE', 'LIMIT', skip, shared.settings.limit), '\n')
end)
