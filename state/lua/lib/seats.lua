-- Keeps a job's room from one pod to the next. Each of its bound pods has a seat, and the script that drops such a
-- pod's hold opens a *kept* slot in its place. The booking's next cycle frees that if no replacement is due.
-- A status never promises a kept slot, so freeing one needs no write, and a rebuild restores it only onto free room.
--   seats:<uid>   hash: the pod's tag -> { set, node, job, amounts (unless they are the set's) }
--   unseen:<uid>  hash: the same from a restored record, until the pod is seen; and its kept slots, with `kept`
--   unrecorded    hash: uid -> when a pod first came or went that its status does not show
--   jobs:<uid>    set: the Jobs whose pods have had a seat, and '' if there were other controllers, or too many
--   consumed:<job>  set: the uids that name this Job there
-- Keys: consumed, jobs, kept, objects, revisions, rooms, seats, slots, tickets, unrecorded, unseen.
--include admission
--include slots

local seats = {}
local TAG_LENGTH, MOST_JOBS = 10, 64

function seats.tag(id)
  return string.sub(id, -TAG_LENGTH)
end

local function wake(uid)
  queue.wake((slots.booking(uid) or {}).queue or 'requests', uid)
end

-- Notes that a pod came or went. Gives the booking's new revision.
function seats.revise(uid)
  redis.call('HSETNX', root .. 'unrecorded', uid, whole(now))
  wake(uid)
  return redis.call('HINCRBY', root .. 'revisions', uid, 1)
end

local function unless_the_sets(uid, set, held)
  return not amounts.equal(held, slots.booking(uid).sets[set + 1].hold.amounts) and held or nil
end

-- A Job whose own event has yet to come is left to a later pod, or it would be taken for deleted.
local function note_job(uid, job)
  local jobs, key = root .. 'jobs:' .. uid, string.match(job, '^jobs/(.*)')
  if redis.call('SISMEMBER', jobs, job) == 1 then return end
  if not key or redis.call('SCARD', jobs) >= MOST_JOBS then
    redis.call('SADD', jobs, '')
  elseif not gate_is_open() or redis.call('HEXISTS', root .. 'objects:jobs', key) == 1 then
    redis.call('SADD', jobs, job)
    redis.call('SADD', root .. 'consumed:' .. job, uid)
  end
end

-- A pod with no job would have no replacement, and gets no seat. Gives whether the seat is news to the record.
function seats.take(uid, id, hold, set)
  if not (hold.job or slots.booking(uid).has_job) then return false end
  if not slots.booking(uid).has_job then note_job(uid, hold.job) end
  local seat = { set = set, node = hold.node, job = hold.job or '', amounts = unless_the_sets(uid, set, hold.amounts) }
  local is_new = redis.call('HSET', root .. 'seats:' .. uid, seats.tag(id), cjson.encode(seat)) == 1
  return redis.call('HDEL', root .. 'unseen:' .. uid, seats.tag(id)) == 0 and is_new
end

function seats.keep(uid, name, slot)
  slot.opened = seats.revise(uid)
  slots.put(uid, name or 'k' .. whole(slot.opened), slot)
  log.cure('booked')
end

-- After the pod's hold, `old`, was dropped. fate: nil (it failed or was deleted), succeeded, or another, which keeps none.
-- `spent_name` is the slot that it spent, if that is yet to be recorded.
function seats.leave(uid, id, old, fate, spent_name)
  local seat = json_at('seats:' .. uid, seats.tag(id))
  if not seat then return end
  redis.call('HDEL', root .. 'seats:' .. uid, seats.tag(id))
  if fate and fate ~= 'succeeded' then return seats.revise(uid) end
  local slot = { set = seat.set, node = old.node, takes = old.takes }
  slot.kept = { since = now, job = seat.job, fate = fate or 'failed' }
  local room, spent = old.amounts, spent_name and slots.get(uid, spent_name)
  -- That slot holds the same room, so it is the one to keep. The status may still promise it.
  if spent and spent.node == old.node then
    room, slot.promised = amounts.larger(room, slots.amounts(uid, spent)), spent.promised or not spent.kept
  else
    spent_name = nil
  end
  slot.amounts = unless_the_sets(uid, seat.set, room)
  seats.keep(uid, spent_name, slot)
end

-- Frees a kept slot, unless a pod has taken it.
function seats.give_up(uid, name)
  local slot = slots.get(uid, name)
  if not (slots.is_open(slot) and slot.kept) then return end
  slot.spent = seats.revise(uid)
  slots.put(uid, name, slot.promised and slot or nil)
  if slots.booking(uid).queue == 'gangs' and redis.call('EXISTS', root .. 'slots:' .. uid) == 0 then -- see lib/gang_slots
    seats.forget(uid)
    slots.set_booking(uid, nil)
    redis.call('HDEL', root .. 'revisions', uid)
  end
end

-- For a restored seat whose pod is gone, or a restored kept slot. If its node is gone too, it is then moved.
function seats.revive(uid, tag)
  local slot = json_at('unseen:' .. uid, tag)
  redis.call('HDEL', root .. 'unseen:' .. uid, tag)
  if redis.call('HEXISTS', root .. 'rooms', slot.node) == 1
    and not admission.has_room(slot.node, slots.amounts(uid, slot), math.huge) then
    return seats.revise(uid)
  end
  slot.kept, slot.job = slot.kept or { since = now, job = slot.job, fate = 'unknown' }, nil
  seats.keep(uid, nil, slot)
end

-- An object changed that may be the job for which room is kept.
function seats.see_job(kind, key)
  if not slots.may_be_any() then return end
  local uids = kind == 'workloads' and redis.call('SMEMBERS', root .. 'tickets:workload/' .. key)
    or redis.call('HKEYS', root .. 'kept:' .. kind .. '/' .. key)
  for _, uid in ipairs(uids) do wake(uid) end
  for _, uid in ipairs(redis.call('SMEMBERS', root .. 'consumed:' .. kind .. '/' .. key)) do wake(uid) end
end

function seats.forget(uid)
  for _, job in ipairs(redis.call('SMEMBERS', root .. 'jobs:' .. uid)) do
    redis.call('SREM', root .. 'consumed:' .. job, uid)
  end
  redis.call('UNLINK', root .. 'seats:' .. uid, root .. 'unseen:' .. uid, root .. 'jobs:' .. uid)
  redis.call('HDEL', root .. 'unrecorded', uid)
end
