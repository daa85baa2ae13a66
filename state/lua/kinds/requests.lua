-- change: key, and if the request is there and ours: body, brief (the body less its record), offer,
--         and with a live record, stored = { revision, booking, slots, arrived }.
-- Only the first sight of a request in an epoch restores its slots. From then on the status follows the ledger,
-- so an event, however old, neither drops a slot nor revives one.
--include bookings
--include orders

local function restore(uid, stored)
  redis.call('HSET', root .. 'revisions', uid, whole(stored.revision))
  if not stored.booking then return end
  local arrived = root .. 'arrived:' .. uid
  for _, tag in ipairs(stored.arrived) do redis.call('SADD', arrived, tag) end
  bookings.open(uid, stored.booking, stored.slots, function(id)
    return redis.call('SISMEMBER', arrived, consumers.tag(id)) == 0
  end)
end

local function drop_kept_room(uid)
  for number = 0, math.huge do
    local id = 'nominated/slot/' .. uid .. '/kept.' .. whole(number)
    if not holds.get(id) then return end
    holds.drop(id)
  end
end

local function ingest_request(change)
  local uid = change.key
  log.put_object('provisioningrequests', uid, change.brief)
  orders.see_request(change)
  if not change.offer then
    bookings.close(uid)
    drop_kept_room(uid)
    redis.call('HDEL', root .. 'revisions', uid)
    return queue.remove('requests', uid)
  end
  change.offer.id, change.offer.body = uid, change.body
  queue.offer('requests', change.offer)
  if redis.call('HSETNX', root .. 'revisions', uid, 0) == 1 and change.stored then restore(uid, change.stored) end
end
