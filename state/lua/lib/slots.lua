-- A booking's slots, and the holds that follow from them. A slot is { set, node, takes, by, spent }:
--   open   neither `by` nor `spent`; with an empty node it has no room
--   lent   `by` a pod that is being bound, and open again if that Binding fails
--   spent  used or given up at that revision; its room is held until the request's status has that revision
-- One that is kept for a replacement (see lib/seats) also has `kept`, and may have its own `amounts`.
-- Keys: booked, bookings, kept, objects, open, owed, slots, spent.
--include holds

local slots = {}
local known = {}
local may_be_any = redis.call('EXISTS', root .. 'bookings') == 1

function slots.may_be_any()
  return may_be_any
end

-- Nil, or { tickets, created, has_job, described, weight, revision,
--           sets = [{ hold, shape, before, after, bare_digest, bare_shape, bare_after }] }. A gang's also has its `queue`.
-- `revision` is that of its last change. One of its slots costs a script `weight` ordinary ones.
function slots.booking(uid)
  if known[uid] == nil then known[uid] = json_at('bookings', uid) or false end
  return known[uid] or nil
end

function slots.set_booking(uid, booking)
  known[uid], may_be_any = booking or false, true
  if booking then
    redis.call('HSET', root .. 'bookings', uid, cjson.encode(booking))
  else
    redis.call('HDEL', root .. 'bookings', uid)
  end
end

-- Whether a change to the booking is under way, so that nobody may read, change or consume it.
function slots.is_unsettled(uid)
  return redis.call('HEXISTS', root .. 'objects:unsettled-bookings', uid) == 1
end

-- Gives whether that is news. Snapshots learn of it too.
function slots.set_unsettled(uid, is_unsettled)
  return log.put_object('unsettled-bookings', uid, is_unsettled and '{}' or nil) ~= nil
end

-- Wakes the pods that wait for the request. See `booking_cure` in berth/model/cures.py.
function slots.announce(uid)
  log.cure('booking/' .. string.sub(uid, -3))
end

function slots.id(uid, name)
  return 'slot/' .. uid .. '/' .. name
end

-- The uid and name in a slot's id, or nil for another id.
function slots.parts(id)
  return string.match(id, '^slot/(.*)/([^/]*)$')
end

function slots.get(uid, name)
  return json_at('slots:' .. uid, name)
end

function slots.is_open(slot)
  return slot ~= nil and not slot.by and not slot.spent
end

function slots.amounts(uid, slot)
  return slot.amounts or slots.booking(uid).sets[slot.set + 1].hold.amounts
end

local function entry(name, slot)
  return whole(slot.set) .. '|' .. slot.node .. '|' .. name
end

-- The name of an open slot of the set: on that node, or with nil on any.
function slots.find(uid, set, node)
  local prefix = whole(set) .. '|' .. (node and node .. '|' or '')
  local found = redis.call('ZRANGEBYLEX', root .. 'open:' .. uid, '[' .. prefix, '(' .. prefix .. '~', 'LIMIT', 0, 1)[1]
  return found and string.match(found, '[^|]*$')
end

local function tally(key, uid, sign)
  if redis.call('HINCRBY', key, uid, sign) == 0 then redis.call('HDEL', key, uid) end
end

local function index(uid, name, slot, sign)
  if not slots.is_open(slot) then return end
  if sign > 0 then
    redis.call('ZADD', root .. 'open:' .. uid, 0, entry(name, slot))
  else
    redis.call('ZREM', root .. 'open:' .. uid, entry(name, slot))
  end
  if slot.node ~= '' then tally(root .. 'booked:' .. slot.node, uid, sign) end
  if slot.kept then tally(root .. 'kept:' .. slot.kept.job, uid, sign) end
end

local function whole_room(set, slot)
  local hold = { node = slot.node, takes = slot.takes, amounts = slot.amounts }
  for field, value in pairs(set.hold) do hold[field] = hold[field] or value end
  holds.know_shape(hold.shape, set.shape)
  return hold
end

-- Puts the hold of a slot that is yet to be written, with other amounts. reservation: name, set, node, takes, amounts.
function slots.reserve(uid, booking, reservation)
  local set = booking.sets[reservation.set + 1]
  holds.put(slots.id(uid, reservation.name), whole_room(set, reservation), set.before .. reservation.name .. set.after)
end

-- The slot's room, less what its consumer now holds of it.
local function room_of(uid, name, slot)
  local set = slots.booking(uid).sets[slot.set + 1]
  local hold = whole_room(set, slot)
  hold.kept = slot.kept and slots.is_open(slot) or nil
  local consumer = slot.by and holds.get(slot.by)
  if not consumer or consumer.node ~= slot.node then return hold, set.before .. name .. set.after end
  hold.amounts, hold.digest, hold.repels = amounts.beyond(hold.amounts, consumer.amounts), set.bare_digest, nil
  hold.shape = set.bare_digest
  holds.know_shape(hold.shape, set.bare_shape)
  if next(hold.amounts) or hold.takes then return hold, set.before .. name .. set.bare_after end
end

-- Stores a slot, or with nil removes it, and makes the holds agree.
function slots.put(uid, name, slot)
  local old = slots.get(uid, name)
  index(uid, name, old, -1)
  index(uid, name, slot, 1)
  if slot then
    redis.call('HSET', root .. 'slots:' .. uid, name, cjson.encode(slot))
  else
    redis.call('HDEL', root .. 'slots:' .. uid, name)
  end
  if slot and slot.spent then
    redis.call('ZADD', root .. 'spent:' .. uid, whole(slot.spent), name)
  elseif old and old.spent then
    redis.call('ZREM', root .. 'spent:' .. uid, name)
  end

  local hold, pod
  if slot and slot.node ~= '' then hold, pod = room_of(uid, name, slot) end
  if hold and slot.spent then
    redis.call('SADD', root .. 'owed:' .. uid, name)
  elseif old and old.spent then
    redis.call('SREM', root .. 'owed:' .. uid, name)
  end
  local held_as = hold and (slots.is_open(slot) and 'slot/' or 'spent/')
  for _, prefix in ipairs(old and { 'slot/', 'spent/' } or {}) do
    if prefix ~= held_as then holds.drop(prefix .. uid .. '/' .. name) end
  end
  if held_as then holds.put(held_as .. uid .. '/' .. name, hold, pod) end
end

local rechecked, woken = {}, {}

-- Has the requests with open slots on a node, or with nil on any, check that those can still be honoured.
function slots.recheck(node)
  local key = root .. (node and 'booked:' .. node or 'bookings')
  if not may_be_any or rechecked[key] then return end
  rechecked[key] = true
  for _, uid in ipairs(redis.call('HKEYS', key)) do
    if not woken[uid] then queue.wake('requests', uid) end
    woken[uid] = true
  end
end
