-- Moves slots of several bookings, all of them or none. Each old slot stays spent until its own request's status has
-- the move, so a node may be over its allocatable by spent room. No pod is placed there until that room is freed.
-- In:  owner, position, coupled, changes = [{ uid, revision, booking, step }] as for book.lua,
--      needs: for each node that gets a slot, by how much its new slots exceed those that leave it.
-- Out: done.
--include admission
--include transitions

local function stands()
  if admission.is_outdated(input.owner, input.position, input.coupled) then return false end
  for _, change in ipairs(input.changes) do
    if not bookings.may_change(change.uid, change.revision) then return false end
    if not bookings.are_open(change.uid, change.step.vacated) then return false end
  end
  for node, wanted in pairs(input.needs) do
    if not admission.has_room(node, wanted, input.position) then return false end
  end
  return true
end

local done = stands()
for _, change in ipairs(done and input.changes or {}) do
  transitions.change(change.uid, change.booking, change.step)
  queue.wake('requests', change.uid) -- also one of the owner's batch, which has read its booking already
  count('slots_moved', #change.step.vacated)
end
if done and input.coupled then admission.mark_coupled() end
if not done then count('commits_lost') end
admission.end_turn(input.owner)
return { done = done }
