-- Shadow mode's part of ingest: queues what others have decided, to be judged.
-- A decision in favour is judged only if its object was seen waiting: a pod that was born with a node met no
-- scheduler, and what was decided before Berth looked rests on a cluster that Berth never saw.
-- Keys: shadow.
--include holds

local shadow = {}

-- change: key, and for a pod or request that is to be judged, shadow = { body, stage, nomination }.
function shadow.see(kind, change)
  if kind == 'nodes' and gate_is_open() then
    if change.body then redis.call('HSET', root .. 'shadow:nodes', change.key, whole(now)) end
    if not change.body then redis.call('HDEL', root .. 'shadow:nodes', change.key) end
  end
  if kind ~= 'pods' and kind ~= 'provisioningrequests' then return end
  local id, seen = change.key, change.shadow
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
