-- Opening and closing a booking.
--include consumers

local bookings = {}

-- Calls `visit` with the id and hold of each pod that has one of the tickets.
function bookings.each_consumer(tickets, visit)
  for _, ticket in ipairs(tickets) do
    for _, id in ipairs(redis.call('SMEMBERS', root .. 'consumers:' .. ticket)) do visit(id, (holds.get(id))) end
  end
end

-- `added` is a list of { name, set, node, takes }.
function bookings.add_slots(uid, added)
  for _, slot in ipairs(added) do
    slots.put(uid, slot.name, { set = slot.set, node = slot.node, takes = slot.takes })
  end
  log.cure('booked')
end

-- Of the consumers that were bound before it, those that pass `is_new` use their slots at once.
function bookings.open(uid, booking, added, is_new)
  slots.set_booking(uid, booking)
  for _, ticket in ipairs(booking.tickets) do redis.call('SADD', root .. 'tickets:' .. ticket, uid) end
  bookings.add_slots(uid, added)
  bookings.each_consumer(booking.tickets, function(id, hold)
    if hold.state == 'bound' and redis.call('HEXISTS', root .. 'seats', id) == 0 and is_new(id, hold) then
      consumers.adopt(uid, id, hold)
    end
  end)
end

function bookings.close(uid)
  local booking = slots.booking(uid)
  if not booking then return end
  for _, name in ipairs(redis.call('HKEYS', root .. 'slots:' .. uid)) do slots.put(uid, name, nil) end
  for _, ticket in ipairs(booking.tickets) do redis.call('SREM', root .. 'tickets:' .. ticket, uid) end
  redis.call('DEL', root .. 'spent:' .. uid, root .. 'arrived:' .. uid)
  slots.set_booking(uid, nil)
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
