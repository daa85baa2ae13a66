-- Turns a worker's choices into holds, rechecking what its snapshot may have missed.
-- In:  owner, position, coupled, placements = [{ id, hold, pod }], renominations (see lib/preemption).
-- Out: held (ids). The others are to be decided again, if the owner still has them.
--      whole: whether every placement was held. Only then are the renominations made, which rest on them.
-- Keys: binding-now.
--include admission
--include consumers
--include preemption
--include timings

local BINDING_NOW_MS = 1000 -- long enough for a whole batch to be bound, and the next to be taken
local held, is_whole = {}, false

if not admission.is_outdated(input.owner, input.position, input.coupled) then
  admission.read_ahead(pluck(pluck(input.placements, 'hold'), 'node'))
  holds.read_ahead(pluck(input.placements, 'id'))
  for _, placement in ipairs(input.placements) do
    local id, hold = placement.id, placement.hold
    local item = queue.owned('pods', id, input.owner)
    local needs = consumers.needs(hold)
    if item and needs and not holds.has(id) and admission.has_room(hold.node, needs, input.position) then
      holds.drop('nominated/' .. id)
      holds.put(id, hold, placement.pod)
      consumers.committed(id, hold)
      queue.remove('refusals', id)
      if item.swept then count('sweep_rescues') end
      timings.observe('pod_placement', now - queue.arrival_of(item.entry))
      held[#held + 1] = id
    elseif input.coupled then
      break -- later choices rest on this one
    end
  end
  is_whole = #held == #input.placements
  for _, change in ipairs(is_whole and input.renominations or {}) do preemption.renominate(input.owner, change) end
end

if input.coupled and #held > 0 then admission.mark_coupled() end
admission.end_turn(input.owner)
count('commits_lost', #input.placements - #held)
if #held > 0 then redis.call('SET', root .. 'binding-now', '', 'PX', BINDING_NOW_MS) end
return { held = held, whole = is_whole }
