-- Pods' holds as a worker has chosen them, for the scripts that commit them.
--include admission
--include consumers
--include timings

local placements = {}

-- runs = [{ shared (fields of each hold), placements = [[id, pod, node, version, digest]] }].
-- Gives three lists: the ids, their holds and their pods. It reads ahead what a commit checks of them.
function placements.read(runs)
  local ids, chosen, pods, nodes = {}, {}, {}, {}
  for _, run in ipairs(runs) do
    for _, own in ipairs(run.placements) do
      local at = #ids + 1
      -- The nil fields size the table at once.
      local hold = { node = own[3], version = own[4] or nil, digest = own[5], state = nil, amounts = nil, since = nil }
      for field, value in pairs(run.shared) do hold[field] = value end
      ids[at], pods[at], nodes[at], chosen[at] = own[1], own[2], own[3], hold
    end
  end
  admission.read_ahead(nodes)
  holds.read_ahead(ids)
  return ids, chosen, pods
end

-- For a placement that has passed its checks. `item` is the pod's.
function placements.put(id, hold, pod, item)
  holds.drop('nominated/' .. id)
  holds.put(id, hold, pod)
  consumers.committed(id, hold)
  queue.remove('refusals', id)
  if item.swept then count('sweep_rescues') end
  timings.observe('pod_placement', now - queue.arrival_of(item.entry))
end
