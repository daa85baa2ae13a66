-- Consumers: pods whose hold has a ticket. Each uses one slot at most, in the step that gives it its hold.
--include slots

local consumers = {}
local TAG_LENGTH = 10

function consumers.tag(id)
  return string.sub(id, -TAG_LENGTH)
end

local function parts(slot_id)
  return string.match(slot_id, '^slot/(.*)/([^/]*)$')
end

function consumers.seat_of(id)
  local slot_id = redis.call('HGET', root .. 'seats', id)
  if not slot_id then return nil end
  local uid, name = parts(slot_id)
  local slot = slots.get(uid, name)
  return uid, name, slot and slot.by == id and slot or nil
end

local function spend(uid, name, slot, id)
  slot.by, slot.spent = id, redis.call('HINCRBY', root .. 'revisions', uid, 1)
  redis.call('HSET', root .. 'seats', id, 'slot/' .. uid .. '/' .. name)
  slots.put(uid, name, slot)
  count('slots_consumed')
  queue.wake('requests', uid)
end

-- 0 for the same size, more the more they differ, and most if the pod is the larger.
local function unlikeness(wanted, booked)
  local sum = 0
  for resource, larger in pairs(amounts.larger(wanted, booked)) do
    local difference = tonumber(wanted[resource] or 0) - tonumber(booked[resource] or 0)
    sum = sum + math.abs(difference) / tonumber(larger) + (difference > 0 and 1000 or 0)
  end
  return sum
end

-- Spends a slot for a pod that was bound without one: of the set most like it, and on its node if there is one.
function consumers.adopt(uid, id, hold)
  local best, best_score
  for number, set in ipairs(slots.booking(uid).sets) do
    local score = unlikeness(hold.amounts, set.hold.amounts)
    if score == 0 or not hold.exact then
      local here = slots.find(uid, number - 1, hold.node)
      local name = here or slots.find(uid, number - 1, '') or slots.find(uid, number - 1)
      score = score + (here and 0 or 1e-9)
      if name and (not best or score < best_score) then best, best_score = name, score end
    end
  end
  if best then spend(uid, best, slots.get(uid, best), id) end
  return best ~= nil
end

-- What a hold needs beside its slot. Nil if the slot was taken or moved meanwhile.
function consumers.needs(hold)
  if not hold.slot then return holds.price(hold) end
  local uid, name = parts(hold.slot)
  local slot = slots.get(uid, name)
  return slots.is_open(slot) and amounts.beyond(holds.price(hold), slots.amounts(uid, slot)) or nil
end

-- After a commit has put the hold.
function consumers.committed(id, hold)
  if hold.ticket then redis.call('SADD', root .. 'consumers:' .. hold.ticket, id) end
  if not hold.slot then return end
  local uid, name = parts(hold.slot)
  local slot = slots.get(uid, name)
  slot.by = id
  redis.call('HSET', root .. 'seats', id, hold.slot)
  slots.put(uid, name, slot)
end

-- After a hold was dropped. A lent slot opens again, and a spent one holds all its room again.
function consumers.left(id, old)
  if not old or not old.ticket then return end
  redis.call('SREM', root .. 'consumers:' .. old.ticket, id)
  local uid, name, slot = consumers.seat_of(id)
  redis.call('HDEL', root .. 'seats', id)
  if not slot then return end
  slot.by = nil
  slots.put(uid, name, slot)
  if not slot.spent then
    log.cure('booked')
    queue.wake('requests', uid)
  end
end

-- After a bound pod's hold was put in place of `old`.
function consumers.bound(id, hold, old)
  if old and old.ticket ~= hold.ticket then consumers.left(id, old) end
  if not (old and old.node == hold.node and amounts.equal(old.amounts, hold.amounts)) then
    slots.recheck(hold.node)
  end
  if not hold.ticket then return end
  redis.call('SADD', root .. 'consumers:' .. hold.ticket, id)
  local uid, name, slot = consumers.seat_of(id)
  if slot and slot.spent then return slots.put(uid, name, slot) end
  if slot then return spend(uid, name, slot, id) end
  if old and old.state == 'bound' and old.ticket == hold.ticket then return end
  for _, request in ipairs(redis.call('SMEMBERS', root .. 'tickets:' .. hold.ticket)) do
    if redis.call('SISMEMBER', root .. 'arrived:' .. request, consumers.tag(id)) == 1
      or consumers.adopt(request, id, hold) then
      return
    end
  end
end
