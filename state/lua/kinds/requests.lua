-- change: key, and if the request is there and ours: body, brief (the body less its record), offer,
--         and with a live record, stored = { revision, booking, steps }. If it is another controller's: others (its name).
-- With for_gang (a key), Berth made it for that gang, and the gang decides whether it is still wanted.
-- Only the first sight of a request in an epoch restores its slots. From then on the status follows the ledger,
-- so an event, however old, neither drops a slot nor revives one.
-- Keys: revisions.
--include gangs
--include orders
--include transitions

local function ingest_request(change)
  local uid = change.key
  if log.put_object('provisioningrequests', uid, change.brief) and change.for_gang then gangs.stir(change.for_gang) end
  if log.put_object('others-requests', uid, change.others) then log.cure('provisioningrequests') end
  orders.see_request(change)
  if (queue.get('requests', uid) or {}).digest ~= (change.offer or {}).digest then slots.announce(uid) end
  if not change.offer then
    transitions.close(uid, true)
    redis.call('HDEL', root .. 'revisions', uid)
    return queue.remove('requests', uid)
  end
  change.offer.id, change.offer.body = uid, change.body
  queue.offer('requests', change.offer)
  local stored = change.stored or { revision = 0 }
  if redis.call('HSETNX', root .. 'revisions', uid, whole(stored.revision)) == 1 and stored.booking then
    transitions.restore(uid, stored)
  end
end
