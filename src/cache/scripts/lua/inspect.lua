-- Reads a shard's seal, and whom the shard belongs to.
--
-- Keys      dirty set, database
-- Replies are in seals.rs.

local shared = require('shared')

return shared.each_call(2, function(_, dirty, database)
  local seal = { replication_id = shared.replication_id, database = redis.call('GET', database) or nil }
  for _, member in ipairs(redis.call('ZRANGE', dirty, '+inf', '+inf', 'BYSCORE')) do
    if shared.starts_with(member, shared.SEAL) then
      seal.name = string.sub(member, #shared.SEAL + 1)
    elseif shared.starts_with(member, shared.SHOP) then
      seal.shop_id = string.sub(member, #shared.SHOP + 1)
    else
      seal.earlier = cmsgpack.unpack(member)
    end
  end
  return seal
end)
