-- change: key, and unless the VM is gone, body and guest. Its runner pods' holds are priced again.
--include holds

local function ingest_vm(change)
  if not log.put_object('virtualmachines', change.key, change.body) then return end
  if change.body then
    redis.call('HSET', root .. 'guests', change.key, cjson.encode(change.guest))
  else
    redis.call('HDEL', root .. 'guests', change.key)
  end
  for _, id in ipairs(redis.call('SMEMBERS', root .. 'runners:' .. change.key)) do
    holds.put(id, holds.get(id))
  end
end
