-- Makes and changes bookings, each wholly or not at all, rechecking what the worker's snapshot may have missed.
-- The changes must fit one script's budget together. A larger one goes through reserve.lua.
-- In:  owner, position, since (up to which the log has only the owner's own placements), coupled, keeps_turn,
--      changes = [{ uid, revision, booking, step (see lib/bookings), needs }].
--      `revision` is the one that the change was planned on. `needs` is the sum of the new slots, by node.
-- Out: done (uids), and if further changes of the same plan may follow, their `since`.
--include admission
--include transitions

local function stands(change)
  if not bookings.may_change(change.uid, change.revision) then return false end
  if not bookings.are_open(change.uid, change.step.vacated) then return false end
  for node, wanted in pairs(change.needs) do
    if not admission.has_room(node, wanted, input.position) then return false end
  end
  return true
end

local done, may_go_on = {}, not admission.is_outdated(input.owner, input.since, input.coupled)
for _, change in ipairs(input.changes) do
  if may_go_on and stands(change) then
    transitions.change(change.uid, change.booking, change.step)
    -- A worker that was slow may still book. The request's present owner then learns of it.
    if not queue.owned('requests', change.uid, input.owner) then queue.wake('requests', change.uid) end
    done[#done + 1] = change.uid
  elseif input.coupled then
    may_go_on = false -- later choices rest on this one
  end
end

if input.coupled and #done > 0 then admission.mark_coupled() end
if not (may_go_on and input.keeps_turn) then admission.end_turn(input.owner) end
count('commits_lost', #input.changes - #done)
return { done = done, since = may_go_on and log.position() or nil }
