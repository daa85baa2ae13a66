-- Consumers: pods whose hold has a ticket. Each uses one slot at most, in the step that gives it its hold.
-- While a booking is unsettled its open slots are closed to them, and it adopts those bound meanwhile.
--   consumers:<ticket>  zset: ids, by when the pod was created
--   bound:<ticket>      zset: the bound ones, by log position
--   assignments         hash: id -> its slot's id
--   assigned:<uid>      set: the ids that have had one of that request's slots
-- Keys: arrived, bound, consumers, assigned, assignments, tickets, unseen.
--include seats

local consumers = {}
local parts = slots.parts

-- Whether the record that the booking was restored from already counted this pod.
function consumers.has_arrived(uid, id)
  return redis.call('SISMEMBER', root .. 'arrived:' .. uid, seats.tag(id)) == 1
end

-- Whether the request has given any pod a slot, or one with its tickets was created at or after `since`.
function consumers.has_any(uid, tickets, since)
  for _, ticket in ipairs(tickets) do
    if redis.call('ZCOUNT', root .. 'consumers:' .. ticket, whole(since), '+inf') > 0 then return true end
  end
  return redis.call('EXISTS', root .. 'assigned:' .. uid) == 1
end

function consumers.slot_of(id)
  local slot_id = redis.call('HGET', root .. 'assignments', id)
  if not slot_id then return nil end
  local uid, name = parts(slot_id)
  local slot = slots.get(uid, name)
  return uid, name, slot and slot.by == id and slot or nil
end

local function unassign(id)
  local uid, name, slot = consumers.slot_of(id)
  if uid then
    redis.call('HDEL', root .. 'assignments', id)
    redis.call('SREM', root .. 'assigned:' .. uid, id)
  end
  return uid, name, slot
end

local function assign(id, uid, name)
  unassign(id)
  redis.call('HSET', root .. 'assignments', id, slots.id(uid, name))
  redis.call('SADD', root .. 'assigned:' .. uid, id)
end

local function enrol(id, hold)
  redis.call('ZADD', root .. 'consumers:' .. hold.ticket, whole(hold.created), id)
end

local function spend(uid, name, slot, id, hold)
  slot.by, slot.spent = id, seats.revise(uid)
  slots.put(uid, name, slot)
  seats.take(uid, id, hold, slot.set)
  count('slots_consumed')
end

-- 0 for the same size, more the more they differ, and most if the pod is the larger. A worker orders sets alike.
local function unlikeness(wanted, booked)
  local sum, is_larger = 0, false
  for resource, larger in pairs(amounts.larger(wanted, booked)) do
    local difference = tonumber(wanted[resource] or 0) - tonumber(booked[resource] or 0)
    sum, is_larger = sum + math.abs(difference) / tonumber(larger), is_larger or difference > 0
  end
  return sum + (is_larger and 1000 or 0)
end

-- Spends a slot for a pod that was bound without one: of the set most like it, and on its node if there is one.
function consumers.adopt(uid, id, hold)
  local best, best_score
  for number, set in ipairs(slots.booking(uid).sets) do
    local score = unlikeness(hold.slot_size or hold.amounts, set.hold.amounts)
    if score == 0 or not hold.exact then
      local here = slots.find(uid, number - 1, hold.node)
      local name = here or slots.find(uid, number - 1, '') or slots.find(uid, number - 1)
      score = score + (here and 0 or 1e-9)
      if name and (not best or score < best_score) then best, best_score = name, score end
    end
  end
  if not best then return false end
  assign(id, uid, best)
  spend(uid, best, slots.get(uid, best), id, hold)
  return true
end

-- Seats a bound pod that needs no slot or found none, unless it is of an earlier request of the name.
function consumers.seat(uid, id, hold)
  local booking, restored = slots.booking(uid), json_at('unseen:' .. uid, seats.tag(id))
  if restored then return seats.take(uid, id, hold, restored.set) end
  if not (hold.job or booking.has_job) or hold.created < booking.created then return end
  local best, best_score
  for number, set in ipairs(booking.sets) do
    local score = unlikeness(hold.slot_size or hold.amounts, set.hold.amounts)
    if (score == 0 or not hold.exact) and (not best or score < best_score) then best, best_score = number - 1, score end
  end
  if best and seats.take(uid, id, hold, best) then seats.revise(uid) end
end

-- What a hold needs beside its slot. Nil if the slot was taken or moved meanwhile.
function consumers.needs(hold)
  if not hold.slot then return holds.price(hold) end
  local uid, name = parts(hold.slot)
  if slots.is_unsettled(uid) then return nil end
  local slot = slots.get(uid, name)
  return slots.is_open(slot) and amounts.beyond(holds.price(hold), slots.amounts(uid, slot)) or nil
end

-- After a commit has put the hold.
function consumers.committed(id, hold)
  if hold.ticket then enrol(id, hold) end
  if not hold.slot then return end
  local uid, name = parts(hold.slot)
  local slot = slots.get(uid, name)
  slot.by = id
  assign(id, uid, name)
  slots.put(uid, name, slot)
end

-- After a hold was dropped. A lent slot opens again, and a spent one holds all its room again.
-- `fate` is as for `seats.leave`.
function consumers.left(id, old, fate)
  if not (old and (old.ticket or old.slot)) then return end
  local uid, name, slot = unassign(id)
  if slot then
    slot.by = nil
    slots.put(uid, name, slot)
    queue.wake('requests', uid)
    if not slot.spent then log.cure('booked') end
  end
  if not old.ticket then return end
  redis.call('ZREM', root .. 'consumers:' .. old.ticket, id)
  redis.call('ZREM', root .. 'bound:' .. old.ticket, id)
  for _, request in ipairs(redis.call('SMEMBERS', root .. 'tickets:' .. old.ticket)) do
    seats.leave(request, id, old, fate, request == uid and slot and name or nil)
  end
end

-- After a bound pod's hold was put in place of `old`.
function consumers.bound(id, hold, old)
  if old and old.ticket ~= hold.ticket then consumers.left(id, old, 'retagged') end
  if not (old and old.node == hold.node and amounts.equal(old.amounts, hold.amounts)) then
    slots.recheck(hold.node)
  end
  if not hold.ticket then
    -- A member took a slot of the request that Berth made for its gang, and is about to delete.
    if old and old.slot and not old.ticket then unassign(id) end
    return
  end
  enrol(id, hold)
  redis.call('ZADD', root .. 'bound:' .. hold.ticket, 'NX', whole(log.position()), id)
  local uid, name, slot = consumers.slot_of(id)
  if slot and slot.spent then return slots.put(uid, name, slot) end
  if slot then return spend(uid, name, slot, id, hold) end
  if old and old.state == 'bound' and old.ticket == hold.ticket then return end
  for _, request in ipairs(redis.call('SMEMBERS', root .. 'tickets:' .. hold.ticket)) do
    if not slots.is_unsettled(request) then
      if consumers.has_arrived(request, id) then return consumers.seat(request, id, hold) end
      if consumers.adopt(request, id, hold) then return end
      consumers.seat(request, id, hold)
    end
  end
end
