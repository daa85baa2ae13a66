-- A transition is the work that a booking still has ahead of it. The script that starts one does as much as its
-- budget allows, which for most bookings is all. The rest is stored, and advance.lua goes on with it.
--
-- Until all but the freeing of room is done, the booking is unsettled: it cannot be read, changed or consumed.
--   transitions       hash: uid -> the transition, with a field for each of PHASES that is left, and `draft`
--   transitions:line  zset: uid, by when it was last worked on
--   steps:<uid>       list: the steps to write (see `bookings.write`)
--   reserved:<uid>    list: the ids of the holds that stand for slots yet to be written
--   restoring         set: the uids that keep the gate shut
-- Keys: bound, gate, open, reserved, restoring, revisions, spent, steps, transitions.
--include bookings
--include timings

local transitions = {}
local DRAFT_MS = 10000

local function reopen(uid, stored)
  bookings.describe(uid, stored.booking, stored.revision)
end

local PHASES = {
  { name = 'undo', unsettles = true, run = bookings.drop_reserved },
  { name = 'close', unsettles = true, run = bookings.close },
  { name = 'restore', unsettles = true, run = reopen },
  { name = 'write', unsettles = true, run = bookings.write_queued },
  { name = 'adopt', unsettles = true, run = bookings.adopt, needs_all_pods = true },
  { name = 'revive', unsettles = true, run = bookings.revive, needs_all_pods = true },
  { name = 'lapse', run = bookings.lapse },
  { name = 'release', run = bookings.release },
  { name = 'unkeep', run = bookings.drop_kept_room },
}

function transitions.get(uid)
  return json_at('transitions', uid) or {}
end

-- Gives up the slots that are yet to be written, and the room that was reserved for them.
local function discard(uid, transition)
  local draft = transition.draft
  redis.call('UNLINK', root .. 'steps:' .. uid)
  if draft then
    transition.undo = draft.weight
    transition.adopt = slots.booking(uid) and { after = draft.began, created = 0 }
  elseif transition.write and redis.call('EXISTS', root .. 'reserved:' .. uid) == 1 then
    transition.undo = transition.undo or slots.booking(uid).weight
  end
  transition.draft, transition.restore, transition.write = nil, nil, nil
end

-- Does what the budget allows, and stores what is left.
function transitions.advance(uid, transition)
  if transition.draft and transition.draft.expires <= now then discard(uid, transition) end
  local is_unsettled = transition.draft ~= nil
  -- Only once every kind is listed is a pod that has not been seen known to be gone.
  local lacks_pods = transition.revive and redis.call('EXISTS', root .. 'gate') == 0
  for _, phase in ipairs(PHASES) do
    while transition[phase.name] and bookings.has_budget() and not (phase.needs_all_pods and lacks_pods) do
      transition[phase.name] = phase.run(uid, transition[phase.name])
    end
    is_unsettled = is_unsettled or (phase.unsettles and transition[phase.name] ~= nil)
  end
  if next(transition) then
    redis.call('HSET', root .. 'transitions', uid, cjson.encode(transition))
    redis.call('ZADD', root .. 'transitions:line', 'NX', whole(now), uid)
  elseif redis.call('HDEL', root .. 'transitions', uid) == 1 then
    redis.call('ZREM', root .. 'transitions:line', uid)
  end
  if slots.set_unsettled(uid, is_unsettled) and not is_unsettled then
    log.cure('booked')
    slots.announce(uid)
    -- A parked request has had its answer. Waking it for its own closing would have it book and close for ever.
    local item = queue.get('requests', uid)
    if item and not item.group then queue.wake('requests', uid, item) end
  end
  if not is_unsettled then redis.call('SREM', root .. 'restoring', uid) end
end

-- Raises the revision. Consumers that were bound after the log position `began` then get their slots.
local function commit(uid, transition, booking, began)
  local is_new = not slots.booking(uid)
  bookings.describe(uid, booking, redis.call('HINCRBY', root .. 'revisions', uid, 1))
  local search = is_new and { after = 0, created = booking.created } or { after = began, created = 0 }
  for _, ticket in ipairs(booking.tickets) do
    if redis.call('ZCOUNT', root .. 'bound:' .. ticket, '(' .. whole(search.after), '+inf') > 0 then
      transition.adopt = search
    end
  end
  if not is_new then return end
  count('bookings_made')
  local item = queue.get('requests', uid)
  if item then timings.observe('request_booking', now - queue.arrival_of(item.entry)) end
end

-- A change of one step, which the caller has checked.
function transitions.change(uid, booking, step)
  local transition = transitions.get(uid)
  commit(uid, transition, booking, log.position())
  bookings.write(uid, step)
  transitions.advance(uid, transition)
end

-- Adds a checked part to the draft of a large change, and with the last part commits it. See reserve.lua.
function transitions.draft(uid, transition, part)
  local draft = transition.draft or { id = part.id, began = log.position(), weight = part.booking.weight }
  local ids = {}
  for index, each in ipairs(part.reserved) do ids[index] = slots.id(uid, each.name) end
  call_with('RPUSH', root .. 'reserved:' .. uid, ids)
  call_with('RPUSH', root .. 'steps:' .. uid, part.steps)
  for _, each in ipairs(part.reserved) do slots.reserve(uid, part.booking, each) end
  draft.number, draft.position, draft.expires = part.number, log.position(), now + DRAFT_MS
  transition.draft = draft
  if part.is_last then
    commit(uid, transition, part.booking, draft.began)
    -- More consumers may be bound while the steps are written.
    transition.adopt = transition.adopt or { after = log.position(), created = 0 }
    transition.draft, transition.write = nil, true
  end
  transitions.advance(uid, transition)
end

function transitions.abandon(uid, transition)
  discard(uid, transition)
  transitions.advance(uid, transition)
end

-- stored: revision, booking, steps, has_seats. At a rebuild the gate stays shut until all its room is held.
function transitions.restore(uid, stored)
  local transition = transitions.get(uid)
  call_with('RPUSH', root .. 'steps:' .. uid, stored.steps)
  transition.restore = { revision = stored.revision, booking = stored.booking }
  transition.write, transition.adopt = true, { after = 0, created = 0 }
  transition.revive = stored.has_seats or nil
  if redis.call('EXISTS', root .. 'gate') == 0 then redis.call('SADD', root .. 'restoring', uid) end
  transitions.advance(uid, transition)
end

function transitions.release(uid, revision)
  if redis.call('ZCOUNT', root .. 'spent:' .. uid, '-inf', whole(revision)) == 0 then return end
  local transition = transitions.get(uid)
  transition.release = math.max(transition.release or 0, revision)
  transitions.advance(uid, transition)
end

-- The booking's time is over, and it goes on only for its job.
function transitions.lapse(uid)
  if redis.call('EXISTS', root .. 'open:' .. uid) == 0 then return end
  local transition = transitions.get(uid)
  transition.lapse = transition.lapse or '-'
  transitions.advance(uid, transition)
end

-- Ends the booking, whatever was being done to it. With `is_gone`, also frees the room that is kept for its request.
function transitions.close(uid, is_gone)
  local transition = transitions.get(uid)
  discard(uid, transition)
  transition.close, transition.adopt, transition.release = slots.booking(uid) and true, nil, nil
  transition.revive, transition.lapse = nil, nil
  if is_gone and bookings.keeps_room(uid) then transition.unkeep = 0 end
  transitions.advance(uid, transition)
end
