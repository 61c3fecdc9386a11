-- One step of a scan of a shard's marks. A whole scan finds every mark that was there throughout.
--
-- Keys      dirty set
-- Call      the cursor
-- Reply     the next cursor, and the members found with their scores

local shared = require('shared')

return shared.each_call(1, function(cursor, dirty)
  return redis.call('ZSCAN', dirty, cursor, 'COUNT', shared.settings.count)
end)
