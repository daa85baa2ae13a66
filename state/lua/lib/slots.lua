-- A booking's slots, and the holds that follow from them. A slot is { set, node, takes, by, spent }:
--   open   neither `by` nor `spent`; with an empty node it has no room
--   lent   `by` a pod that is being bound, and open again if that Binding fails
--   spent  used or given up at that revision; its room is held until the request's status has that revision
--include holds

local slots = {}
local known = {}
local may_be_any = redis.call('EXISTS', root .. 'bookings') == 1

-- { tickets, created, sets = [{ hold, before, after, bare_digest, bare_after }], described }, or nil.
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

function slots.get(uid, name)
  return json_at('slots:' .. uid, name)
end

function slots.is_open(slot)
  return slot ~= nil and not slot.by and not slot.spent
end

function slots.amounts(uid, slot)
  return slots.booking(uid).sets[slot.set + 1].hold.amounts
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

local function index(uid, name, slot, sign)
  if not slots.is_open(slot) then return end
  if sign > 0 then
    redis.call('ZADD', root .. 'open:' .. uid, 0, entry(name, slot))
  else
    redis.call('ZREM', root .. 'open:' .. uid, entry(name, slot))
  end
  local booked = root .. 'booked:' .. slot.node
  if slot.node ~= '' and redis.call('HINCRBY', booked, uid, sign) == 0 then redis.call('HDEL', booked, uid) end
end

-- The slot's room, less what its consumer now holds of it.
local function room_of(uid, name, slot)
  local set = slots.booking(uid).sets[slot.set + 1]
  local hold = { node = slot.node, takes = slot.takes }
  for field, value in pairs(set.hold) do hold[field] = hold[field] or value end
  local consumer = slot.by and holds.get(slot.by)
  if not consumer or consumer.node ~= slot.node then return hold, set.before .. name .. set.after end
  hold.amounts, hold.digest, hold.repels = amounts.beyond(hold.amounts, consumer.amounts), set.bare_digest, nil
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
  if slot and slot.spent then redis.call('ZADD', root .. 'spent:' .. uid, whole(slot.spent), name) end

  local hold, pod
  if slot and slot.node ~= '' then hold, pod = room_of(uid, name, slot) end
  local kept = hold and (slots.is_open(slot) and 'slot/' or 'spent/')
  for _, prefix in ipairs(old and { 'slot/', 'spent/' } or {}) do
    if prefix ~= kept then holds.drop(prefix .. uid .. '/' .. name) end
  end
  if kept then holds.put(kept .. uid .. '/' .. name, hold, pod) end
end

-- Frees the room that was given up at or before the revision.
function slots.release(uid, revision)
  local spent = root .. 'spent:' .. uid
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', spent, '-inf', whole(revision))) do slots.put(uid, name, nil) end
  redis.call('ZREMRANGEBYSCORE', spent, '-inf', whole(revision))
end

-- Has the requests with open slots on a node check that it can still honour them.
function slots.recheck(node)
  if not may_be_any then return end
  for _, uid in ipairs(redis.call('HKEYS', root .. 'booked:' .. node)) do queue.wake('requests', uid) end
end
