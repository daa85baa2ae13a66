-- change: key, and unless the node is gone, body and allocatable. Its holds stay: they go with their pods.
--include slots

local function ingest_node(change)
  local position = log.put_object('nodes', change.key, change.body)
  if position then slots.recheck(change.key) end
  if position and change.body then
    redis.call('HSET', root .. 'rooms', change.key, cjson.encode({ allocatable = change.allocatable, at = position }))
  elseif position then
    redis.call('HDEL', root .. 'rooms', change.key)
  end
end
