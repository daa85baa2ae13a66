-- change: key, and unless the node is gone, body, allocatable and created. Its holds stay: they go with their pods.
-- Keys: rooms.
--include orders
--include slots

local function ingest_node(change)
  local is_new = redis.call('HEXISTS', root .. 'rooms', change.key) == 0
  local position = log.put_object('nodes', change.key, change.body)
  if position then
    slots.recheck(change.key)
    orders.see_node(change, is_new)
  end
  if position and change.body then
    local room = { allocatable = change.allocatable, created = change.created, at = position }
    redis.call('HSET', root .. 'rooms', change.key, cjson.encode(room))
  elseif position then
    redis.call('HDEL', root .. 'rooms', change.key)
  end
end
