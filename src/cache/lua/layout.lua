-- Records the layout version, unless Redis already has one.
--
-- Keys      layout
-- Argument  this release's layout version
-- Reply     the recorded version

local shared = require('shared')

return shared.each_call(1, function(version, layout)
  redis.call('SET', layout, version, 'NX')
  return redis.call('GET', layout)
end)
