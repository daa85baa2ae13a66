-- What is done to a booking, in parts of bounded size. lib/transitions puts them in order.
-- Keys: arrived, bound, open, reserved, revisions, slots, spent, steps, tickets, unseen.
--include consumers

local bookings = {}

-- A script stops working on bookings once it has handled this many slots. `state/booking_steps.py` has the same number.
local budget = 1000
local AT_ONCE = 100

function bookings.has_budget()
  return budget > 0 and not has_run_long()
end

local function at_once(uid)
  local booking = slots.booking(uid)
  return math.ceil(AT_ONCE / (booking and booking.weight or 1))
end

local function use_budget(uid, number)
  local booking = slots.booking(uid)
  budget = budget - math.max(number, 1) * (booking and booking.weight or 1)
end

-- Stores the booking's sets, and leads its tickets to it.
function bookings.describe(uid, booking, revision)
  booking.revision = revision
  slots.set_booking(uid, booking)
  for _, ticket in ipairs(booking.tickets) do redis.call('SADD', root .. 'tickets:' .. ticket, uid) end
end

-- step: any of added = [{ set, node, takes, kept, names }], reserved (see `slots.reserve`), vacated (names),
-- arrived (tags), unseen (tag, seat, tag, seat: see lib/seats).
-- In place of names, slots from a record have `first` and `count`, and are numbered within its revision.
function bookings.write(uid, step)
  local booking = slots.booking(uid)
  for _, name in ipairs(step.vacated or {}) do
    local slot = slots.get(uid, name)
    if slot then -- a kept one may have been given up since
      slot.spent = booking.revision
      slots.put(uid, name, slot)
    end
    use_budget(uid, 1)
  end
  for _, run in ipairs(step.added or {}) do
    local size = run.count or #run.names
    for index = 1, size do
      local name = run.names and run.names[index] or whole(booking.revision) .. '.' .. whole(run.first + index - 1)
      slots.put(uid, name, { set = run.set, node = run.node, takes = run.takes, kept = run.kept })
    end
    use_budget(uid, size)
  end
  if step.reserved then slots.reserve(uid, booking, step.reserved) end
  if step.arrived then
    call_with('SADD', root .. 'arrived:' .. uid, step.arrived)
    budget = budget - #step.arrived / 10
  end
  if step.unseen then
    call_with('HSET', root .. 'unseen:' .. uid, step.unseen)
    budget = budget - #step.unseen / 10
  end
  log.cure('booked')
end

-- Each of the following does a part of its work. It gives what to go on from, or nil when all is done.

function bookings.write_queued(uid)
  local steps = root .. 'steps:' .. uid
  local step = redis.call('LINDEX', steps, 0)
  if step then bookings.write(uid, cjson.decode(step)) end
  redis.call('LPOP', steps) -- only now, so that an error loses no step
  if redis.call('EXISTS', steps) == 1 then return true end
  redis.call('UNLINK', root .. 'reserved:' .. uid) -- each reservation has become its slot's hold
end

function bookings.drop_reserved(uid, weight)
  local reserved = root .. 'reserved:' .. uid
  for _, id in ipairs(redis.call('LPOP', reserved, math.ceil(AT_ONCE / weight)) or {}) do
    holds.drop(id)
    budget = budget - weight
  end
  return redis.call('EXISTS', reserved) == 1 and weight or nil
end

function bookings.close(uid)
  local names = redis.call('HRANDFIELD', root .. 'slots:' .. uid, at_once(uid)) or {}
  for _, name in ipairs(names) do slots.put(uid, name, nil) end
  use_budget(uid, #names)
  if redis.call('EXISTS', root .. 'slots:' .. uid) == 1 then return true end
  for _, ticket in ipairs(slots.booking(uid).tickets) do redis.call('SREM', root .. 'tickets:' .. ticket, uid) end
  redis.call('UNLINK', root .. 'arrived:' .. uid)
  seats.forget(uid)
  slots.set_booking(uid, nil)
  if not queue.get('requests', uid) then redis.call('HDEL', root .. 'revisions', uid) end
end

-- Frees the room that was given up at or before the revision.
function bookings.release(uid, revision)
  local most = at_once(uid)
  local names = redis.call('ZRANGEBYSCORE', root .. 'spent:' .. uid, '-inf', whole(revision), 'LIMIT', 0, most)
  for _, name in ipairs(names) do slots.put(uid, name, nil) end
  use_budget(uid, #names)
  return #names == most and revision or nil
end

-- Frees the open slots that no pod has used, and leaves the kept ones. `after` bounds a range of `open:<uid>`.
function bookings.lapse(uid, after)
  local most = at_once(uid)
  local entries = redis.call('ZRANGEBYLEX', root .. 'open:' .. uid, after, '+', 'LIMIT', 0, most)
  for _, entry in ipairs(entries) do
    local name = string.match(entry, '[^|]*$')
    if not slots.get(uid, name).kept then
      slots.put(uid, name, nil)
      queue.wake('requests', uid)
    end
  end
  use_budget(uid, #entries)
  return #entries == most and '(' .. entries[most] or nil
end

-- Keeps the room of the restored seats whose pods were not listed.
function bookings.revive(uid)
  local tags = redis.call('HRANDFIELD', root .. 'unseen:' .. uid, at_once(uid)) or {}
  for _, tag in ipairs(tags) do seats.revive(uid, tag) end
  use_budget(uid, 2 * #tags)
  return redis.call('EXISTS', root .. 'unseen:' .. uid) == 1 or nil
end

-- Gives slots to the consumers that were bound without one.
-- search: after (a log position), created (pods older than this belong to an earlier request of the name).
function bookings.adopt(uid, search)
  local booking, next_bound, next_position = slots.booking(uid), nil, nil
  for _, ticket in ipairs(booking.tickets) do
    local first = redis.call(
      'ZRANGEBYSCORE', root .. 'bound:' .. ticket, '(' .. whole(search.after), '+inf', 'WITHSCORES', 'LIMIT', 0, 1)
    if first[1] and (not next_bound or tonumber(first[2]) < next_position) then
      next_bound, next_position = first[1], tonumber(first[2])
    end
  end
  if not next_bound then return nil end
  local hold = holds.get(next_bound)
  use_budget(uid, 1)
  if hold.created >= search.created and not consumers.slot_of(next_bound) then
    if consumers.has_arrived(uid, next_bound) or not consumers.adopt(uid, next_bound, hold) then
      consumers.seat(uid, next_bound, hold)
    end
    budget = budget - 1 - #booking.sets
  end
  return { after = next_position, created = search.created }
end

local function kept_id(uid, number)
  return 'nominated/slot/' .. uid .. '/kept.' .. whole(number)
end

function bookings.keeps_room(uid)
  return holds.has(kept_id(uid, 0))
end

function bookings.drop_kept_room(uid, number)
  budget = budget - 1
  return holds.drop(kept_id(uid, number)) and number + 1 or nil
end

-- The queued copy of a request may be older than the write that ended it. Until a newer one comes, it is void.
function bookings.mark_over(uid)
  local item = queue.get('requests', uid)
  if not item then return end
  item.over = item.digest
  queue.save('requests', uid, item)
end

function bookings.is_over(uid)
  local item = queue.get('requests', uid)
  return item ~= nil and item.over == item.digest
end

-- Whether a change that was planned on this revision may begin.
function bookings.may_change(uid, revision)
  return redis.call('HGET', root .. 'revisions', uid) == whole(revision)
    and not bookings.is_over(uid)
    and not slots.is_unsettled(uid)
end

function bookings.are_open(uid, names)
  for _, name in ipairs(names) do
    if not slots.is_open(slots.get(uid, name)) then return false end
  end
  return true
end
