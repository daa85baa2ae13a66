-- Makes and changes bookings, each wholly or not at all, rechecking what the worker's snapshot may have missed.
-- In:  owner, position, coupled, changes = [{ uid, revision, booking, vacated (names), slots, needs }].
--      `revision` is the one that the change was planned on. `needs` is the sum of the new slots, by node.
-- Out: done (uids).
--include admission
--include bookings
--include timings

local function stands(change)
  if redis.call('HGET', root .. 'revisions', change.uid) ~= whole(change.revision) then return false end
  if bookings.is_over(change.uid) then return false end
  for _, name in ipairs(change.vacated) do
    if not slots.is_open(slots.get(change.uid, name)) then return false end
  end
  for node, wanted in pairs(change.needs) do
    if not admission.has_room(node, wanted, input.position) then return false end
  end
  return true
end

local function apply(change)
  local uid = change.uid
  local revision = redis.call('HINCRBY', root .. 'revisions', uid, 1)
  if slots.booking(uid) then
    for _, name in ipairs(change.vacated) do
      local slot = slots.get(uid, name)
      slot.spent = revision
      slots.put(uid, name, slot)
    end
    slots.set_booking(uid, change.booking)
    bookings.add_slots(uid, change.slots)
  else
    -- Pods older than the request belong to an earlier one of its name.
    bookings.open(uid, change.booking, change.slots, function(_, hold) return hold.created >= change.booking.created end)
    count('bookings_made')
    local item = queue.get('requests', uid)
    if item then timings.observe('request_booking', now - queue.arrival_of(item.entry)) end
  end
  -- A worker that was slow may still book. The request's present owner then learns of it.
  if not queue.owned('requests', uid, input.owner) then queue.wake('requests', uid) end
end

local done = {}
if not admission.is_outdated(input.owner, input.position, input.coupled) then
  for _, change in ipairs(input.changes) do
    if stands(change) then
      apply(change)
      done[#done + 1] = change.uid
    elseif input.coupled then
      break -- later choices rest on this one
    end
  end
end

admission.end_turn(input.owner)
count('commits_lost', #input.changes - #done)
return { done = done }
