-- Reads the first of the bookings, each as of one moment. Changes nothing.
-- In:  requests = [{ uid, tickets, since }]. A pod from before `since` counts only if it has one of the slots.
-- Out: views, one for each of the first requests: { unsettled } or { revision, has_pods, is_over }. With a booking
--      also described, changed_at (a revision), unspent and seated (counts), owes, unrecorded and jobs (see lib/seats),
--      and unless they are too many to give here, slots (name, slot, name, slot), seats (likewise) and bound (ids).
--      position: that of the log.
-- Keys: bound, jobs, owed, revisions, seats, slots, spent, unrecorded.
--include bookings

local MOST_ENTRIES, CHARACTERS_AN_ENTRY = 5000, 100

local function view_of(request)
  local uid = request.uid
  if slots.is_unsettled(uid) then return { unsettled = true }, 1 end
  local view = {
    revision = number_at('revisions', uid),
    has_pods = consumers.has_any(uid, request.tickets, request.since),
    is_over = bookings.is_over(uid),
  }
  local booking = slots.booking(uid)
  if not booking then return view, 1 end
  local entries = redis.call('HLEN', root .. 'slots:' .. uid)
  view.described, view.changed_at = booking.described, booking.revision
  view.unspent = entries - redis.call('ZCARD', root .. 'spent:' .. uid)
  view.seated, view.unrecorded = redis.call('HLEN', root .. 'seats:' .. uid), number_at('unrecorded', uid)
  view.owes = redis.call('EXISTS', root .. 'owed:' .. uid) == 1
  view.jobs = redis.call('SMEMBERS', root .. 'jobs:' .. uid)
  entries = entries + view.seated
  for _, ticket in ipairs(request.tickets) do entries = entries + redis.call('ZCARD', root .. 'bound:' .. ticket) end
  local cost = #booking.described / CHARACTERS_AN_ENTRY
  if entries * booking.weight > MOST_ENTRIES then return view, cost end
  view.slots, view.bound = redis.call('HGETALL', root .. 'slots:' .. uid), {}
  view.seats = redis.call('HGETALL', root .. 'seats:' .. uid)
  for _, ticket in ipairs(request.tickets) do
    for _, id in ipairs(redis.call('ZRANGE', root .. 'bound:' .. ticket, 0, -1)) do view.bound[#view.bound + 1] = id end
  end
  return view, cost + entries * booking.weight
end

local views, total = {}, 0
for index, request in ipairs(input.requests) do
  local view, cost = view_of(request)
  views[index], total = view, total + cost
  if total >= MOST_ENTRIES then break end
end
return { views = views, position = log.position() }
