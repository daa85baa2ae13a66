-- Turns a worker's choices into holds, rechecking what its snapshot may have missed.
-- In:  owner, position, coupled, shapes (texts, by key), renominations (see lib/preemption),
--      runs = [{ shared (fields of each hold), placements = [[id, pod, node, version, digest]] }].
-- Out: held (ids). The others are to be decided again, if the owner still has them.
--      whole: whether every placement was held. Only then are the renominations made, which rest on them.
--include admission
--include consumers
--include deferral
--include preemption
--include timings

local held, is_whole = {}, false

local ids, pods, nodes, chosen = {}, {}, {}, {}
for _, run in ipairs(input.runs) do
  for _, own in ipairs(run.placements) do
    local at = #ids + 1
    -- The nil fields size the table at once.
    local hold = { node = own[3], version = own[4] or nil, digest = own[5], state = nil, amounts = nil, since = nil }
    for field, value in pairs(run.shared) do hold[field] = value end
    ids[at], pods[at], nodes[at], chosen[at] = own[1], own[2], own[3], hold
  end
end

if not admission.is_outdated(input.owner, input.position, input.coupled) then
  for key, text in pairs(input.shapes) do holds.know_shape(key, text) end
  admission.read_ahead(nodes)
  holds.read_ahead(ids)
  for index, id in ipairs(ids) do
    local hold = chosen[index]
    local item = queue.owned('pods', id, input.owner)
    local needs = consumers.needs(hold)
    if item and needs and not holds.has(id) and admission.has_room(hold.node, needs, input.position) then
      holds.drop('nominated/' .. id)
      holds.put(id, hold, pods[index])
      consumers.committed(id, hold)
      queue.remove('refusals', id)
      if item.swept then count('sweep_rescues') end
      timings.observe('pod_placement', now - queue.arrival_of(item.entry))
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
