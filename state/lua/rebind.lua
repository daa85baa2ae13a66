-- For a pod whose Binding at `version` can no longer land: moves its hold to `newer`, or without one releases it.
-- In:  owner, id, version, newer.
-- Out: done. False if the pod has another owner, or its hold is no longer that Binding's.
--include consumers
--include gang_slots

local hold, pod = holds.get(input.id)
if not (hold and hold.state == 'binding' and hold.version == input.version)
  or not queue.owned('pods', input.id, input.owner) then
  return { done = false }
end

if input.newer then
  hold.version = input.newer
  holds.put(input.id, hold, pod)
else
  local old, shape = holds.drop(input.id)
  consumers.left(input.id, old)
  gang_slots.see_leave(old, shape)
end
return { done = true }
