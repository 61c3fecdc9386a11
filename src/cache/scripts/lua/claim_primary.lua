-- Claims a primary for one database, or renews that claim. Says whether it did.
--
-- Keys      database
-- Call      the database's name, and how long the claim lasts in ms

local shared = require('shared')

return shared.each_call(1, function(call, database)
  local name, ms = unpack(call)
  return shared.is_free(database, name, ms) and redis.call('SET', database, name, 'PX', ms) ~= false
end)
