-- Changes what gangs hold, each wholly or not at all. Members that get their holds go on to the write lane.
-- It rechecks what book.lua does of a booking. It stops at the first gang that fails, since the rest are behind it.
-- In:  owner, position, coupled, shapes (texts, by key), gangs = [{ key, runs (see lib/placements),
--      kept (holds whose room is to be kept for members to come), freed (names of the kept slots that both replace),
--      renominations (of its waiting members: see lib/preemption) }].
-- Out: done (keys).
--include deferral
--include gang_slots
--include placements
--include preemption

-- The members' items, if all of them still wait, and the change has room.
local function admitted(gang, ids, chosen)
  if not queue.owned('gangs', gang.key, input.owner) then return nil end
  local items, by_node = {}, {}
  local function add(node, needs) by_node[node] = by_node[node] and amounts.sum(by_node[node], needs) or needs end
  for index, id in ipairs(ids) do
    local item, needs = queue.get('pods', id), consumers.needs(chosen[index])
    if not (item and item.group == gang.key and needs) or holds.has(id) then return nil end
    items[index] = item
    add(chosen[index].node, needs)
  end
  for _, change in ipairs(gang.renominations) do
    if change.hold and (queue.get('pods', change.id) or {}).group ~= gang.key then return nil end
  end
  for _, hold in ipairs(gang.kept) do add(hold.node, hold.amounts) end
  for _, name in ipairs(gang.freed) do
    local slot = slots.get(gang.key, name)
    if not slots.is_open(slot) then return nil end
    by_node[slot.node] = by_node[slot.node] and amounts.beyond(by_node[slot.node], slots.amounts(gang.key, slot))
  end
  for node, wanted in pairs(by_node) do
    if not admission.has_room(node, wanted, input.position) then return nil end
  end
  return items
end

local done = {}
if not admission.is_outdated(input.owner, input.position, input.coupled, 'gangs') then
  for key, text in pairs(input.shapes) do holds.know_shape(key, text) end
  for _, gang in ipairs(input.gangs) do
    local ids, chosen, pods = placements.read(gang.runs)
    local items = admitted(gang, ids, chosen)
    if not items then break end
    for _, name in ipairs(gang.freed) do seats.give_up(gang.key, name) end
    for _, hold in ipairs(gang.kept) do gang_slots.keep(hold, input.shapes[hold.shape]) end
    local last_arrival = 0
    for index, id in ipairs(ids) do
      local item = items[index]
      last_arrival = math.max(last_arrival, queue.arrival_of(item.entry))
      placements.put(id, chosen[index], pods[index], item)
      queue.detach('pods', id, item)
      item.lane = 'write'
      queue.enter('pods', id, item)
    end
    if #ids > 0 then timings.observe('gang_placement', now - last_arrival) end
    for _, change in ipairs(gang.renominations) do preemption.apply(change) end
    done[#done + 1] = gang.key
  end
end

if input.coupled and #done > 0 then admission.mark_coupled() end
admission.end_turn(input.owner)
count('commits_lost', #input.gangs - #done)
if #done > 0 then note_bindings() end
return { done = done }
