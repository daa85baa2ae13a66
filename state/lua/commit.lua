-- Turns a worker's choices into holds, rechecking what its snapshot may have missed.
-- In:  owner, position, coupled, shapes (texts, by key), renominations (see lib/preemption),
--      runs (see lib/placements).
-- Out: held (ids). The others are to be decided again, if the owner still has them.
--      whole: whether every placement was held. Only then are the renominations made, which rest on them.
--include deferral
--include placements
--include preemption

local held, is_whole = {}, false

local ids, chosen, pods = placements.read(input.runs)

if not admission.is_outdated(input.owner, input.position, input.coupled) then
  for key, text in pairs(input.shapes) do holds.know_shape(key, text) end
  for index, id in ipairs(ids) do
    local hold = chosen[index]
    local item = queue.owned('pods', id, input.owner)
    local needs = consumers.needs(hold)
    if item and needs and not holds.has(id) and admission.has_room(hold.node, needs, input.position) then
      placements.put(id, hold, pods[index], item)
      held[#held + 1] = id
    elseif input.coupled then
      break -- later choices rest on this one
    end
  end
  is_whole = #held == #ids
  for _, change in ipairs(is_whole and input.renominations or {}) do preemption.renominate(input.owner, change) end
end

if input.coupled and #held > 0 then admission.mark_coupled() end
admission.end_turn(input.owner)
count('commits_lost', #ids - #held)
if #held > 0 then note_bindings() end
return { held = held, whole = is_whole }
