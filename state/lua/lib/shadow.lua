-- Shadow mode's part of ingest: queues what others have decided, to be judged.
-- A decision in favour is judged only if its object was seen waiting: a pod that was born with a node met no
-- scheduler, and what was decided before Berth looked rests on a cluster that Berth never saw.
-- Keys: shadow.
--include holds

local shadow = {}

-- Lists a pod under the key of the gang with which it waits, or with nil under none.
local function file_under(id, key)
  local old = redis.call('HGET', root .. 'shadow:members', id) or nil
  if old == key then return end
  if old then
    redis.call('SREM', root .. 'shadow:gang:' .. old, id)
    redis.call('HDEL', root .. 'shadow:members', id)
  end
  if key then
    redis.call('SADD', root .. 'shadow:gang:' .. key, id)
    redis.call('HSET', root .. 'shadow:members', id, key)
  end
end

-- change: key, and for a pod or request that is to be judged, shadow = { body, stage, nomination, gang }.
function shadow.see(kind, change)
  if kind == 'nodes' and gate_is_open() then
    if change.body then redis.call('HSET', root .. 'shadow:nodes', change.key, whole(now)) end
    if not change.body then redis.call('HDEL', root .. 'shadow:nodes', change.key) end
  end
  if kind ~= 'pods' and kind ~= 'provisioningrequests' then return end
  local id, seen = change.key, change.shadow
  file_under(id, seen and seen.gang)
  local item = queue.get('shadow', id)
  if item and not (seen and seen.stage == item.digest) then
    queue.remove('shadow', id, item)
    redis.call('HDEL', root .. 'shadow:doubts', id)
  end
  if seen and (item or seen.stage ~= 'granted') then
    queue.offer('shadow', { id = id, body = seen.body, digest = seen.stage })
  end
  -- The room that another scheduler keeps for a preemptor is not free. `ingest_pod` ends it with the pod's wait.
  if seen and seen.nomination then
    holds.put('nominated/' .. id, seen.nomination, change.body)
  elseif seen and seen.stage ~= 'granted' then
    holds.drop('nominated/' .. id)
  end
end
