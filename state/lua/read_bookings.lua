-- Reads bookings as of one moment. Changes nothing.
-- In:  requests = [{ uid, tickets, since }]. A pod from before `since` counts only if it has one of the slots.
-- Out: bookings = { uid: { revision, has_pods, is_over, and with a booking: described, slots, arrived } }.
--      `slots` is a flat list: name, slot, name, slot.
--include bookings

local found = {}
for _, request in ipairs(input.requests) do
  local uid = request.uid
  local booking = slots.booking(uid)
  local view = { revision = number_at('revisions', uid), has_pods = false, is_over = bookings.is_over(uid) }
  if booking then
    view.described, view.slots, view.arrived = booking.described, redis.call('HGETALL', root .. 'slots:' .. uid), {}
  end
  bookings.each_consumer(request.tickets, function(id, hold)
    view.has_pods = view.has_pods or hold.created >= request.since or consumers.seat_of(id) == uid
    if booking and hold.state == 'bound' then view.arrived[#view.arrived + 1] = consumers.tag(id) end
  end)
  found[uid] = view
end
return { bookings = found }
