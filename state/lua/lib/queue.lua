-- A work queue. An item is active, taken by one owner, or resting: on a timer, parked, or both.
-- Alike items park as one group. A cure stirs the group, and a review then wakes as many as can be helped.
--include hashes

local queue = {}
local RANK_LENGTH = 28 -- an item's `entry` is its rank (age, arrival, order in this script), then its id
local arrivals = 0

local function at(q, part)
  return root .. 'queue:' .. q .. ':' .. part
end

local opened = {}

-- The queue's hashes, each by id: `items`, their `bodies`, and the `backoff` of those that have one.
function queue.hashes(q)
  if not opened[q] then
    local name = 'queue:' .. q
    opened[q] = { items = hash(name .. ':items'), bodies = hash(name .. ':bodies'), backoff = hash(name .. ':backoff') }
  end
  return opened[q]
end

function queue.read_ahead(q, ids)
  queue.hashes(q).items.read_ahead(ids)
end

function queue.get(q, id)
  return queue.hashes(q).items.json(id)
end

function queue.save(q, id, item)
  queue.hashes(q).items.set(id, cjson.encode(item))
end

function queue.owned(q, id, owner)
  local item = queue.get(q, id)
  return item and item.owner == owner and item or nil
end

function queue.id_of(entry)
  return string.sub(entry, RANK_LENGTH + 1)
end

function queue.arrival_of(entry)
  return tonumber(string.sub(entry, 11, 23))
end

-- When the first active item arrived, or nil if none is active.
function queue.waiting_since(q)
  local entry = redis.call('ZRANGE', at(q, 'active'), 0, 0)[1]
  return entry and queue.arrival_of(entry)
end

function queue.forget_group(q, name)
  local group = json_at('queue:' .. q .. ':groups', name)
  for _, cure in ipairs(group and group.cures or {}) do
    redis.call('SREM', at(q, 'awaiting:' .. cure), name)
  end
  redis.call('HDEL', at(q, 'groups'), name)
  redis.call('ZREM', at(q, 'stirred'), name)
end

function queue.stir(q, name)
  redis.call('ZADD', at(q, 'stirred'), 'NX', whole(now), name)
  if redis.call('EXISTS', at(q, 'review-pause')) == 0 then ring(q) end
end

function queue.cured_since(cures, position)
  for _, cure in ipairs(cures) do
    if number_at('cures', cure) > position then return true end
  end
  return false
end

-- Makes a group wait for `park.cures`, beside those that it waits for already.
function queue.await(q, name, park)
  local old = json_at('queue:' .. q .. ':groups', name)
  local cures, seen = {}, {}
  for _, list in ipairs({ old and old.cures or {}, park.cures }) do
    for _, cure in ipairs(list) do
      if not seen[cure] then cures[#cures + 1] = cure end
      seen[cure] = true
      redis.call('SADD', at(q, 'awaiting:' .. cure), name)
    end
  end
  redis.call('HSET', at(q, 'groups'), name, cjson.encode({ cures = cures, gist = old and old.gist or park.gist }))
  redis.call('SADD', root .. 'parking-queues', q)
  if queue.cured_since(park.cures, park.position) then queue.stir(q, name) end
end

function queue.offer_cure(cure)
  for _, q in ipairs(redis.call('SMEMBERS', root .. 'parking-queues')) do
    local awaiting = at(q, 'awaiting:' .. cure)
    for _, name in ipairs(redis.call('SMEMBERS', awaiting)) do queue.stir(q, name) end
    redis.call('DEL', awaiting)
  end
end

-- Takes the item out of wherever it is. The caller puts it somewhere else, and saves it.
function queue.detach(q, id, item)
  if item.owner then
    redis.call('ZREM', at(q, 'taken'), id)
  elseif redis.call('ZREM', at(q, 'active'), item.entry) == 0 then
    redis.call('ZREM', at(q, 'timers'), id)
  end
  if item.group then
    redis.call('ZREM', at(q, 'parked:' .. item.group), item.entry)
    redis.call('HINCRBY', root .. 'parked', q, -1)
    if redis.call('EXISTS', at(q, 'parked:' .. item.group)) == 0 then queue.forget_group(q, item.group) end
  end
  item.owner, item.group, item.changed = nil, nil, nil
end

local function enter(q, id, item)
  redis.call('ZADD', at(q, 'active'), item.score, item.entry)
  queue.save(q, id, item)
  if not item.quiet then ring(q) end
end

function queue.activate(q, id, item)
  queue.detach(q, id, item)
  enter(q, id, item)
end

-- Has the item looked at again: now, or once its present owner is done.
function queue.wake(q, id, item)
  item = item or queue.get(q, id)
  if item and item.owner then
    item.changed = true
    queue.save(q, id, item)
  elseif item then
    queue.activate(q, id, item)
  end
end

-- offer: id, body, digest, and optionally priority, age, tokens, and quiet (leave the ringing to the ticker).
-- A known item gets the new body, and is woken only if its digest differs.
function queue.offer(q, offer)
  local item = queue.get(q, offer.id)
  queue.hashes(q).bodies.set(offer.id, offer.body)
  if not item then
    arrivals = (arrivals + 1) % 100000
    enter(q, offer.id, {
      entry = string.format('%010.0f%013.0f%05.0f', offer.age or 0, now, arrivals) .. offer.id,
      score = whole(0 - (offer.priority or 0)),
      digest = offer.digest, tokens = offer.tokens, quiet = offer.quiet,
    })
  elseif item.digest ~= offer.digest then
    item.digest, item.tokens, item.swept = offer.digest, offer.tokens, nil
    queue.wake(q, offer.id, item)
  end
end

function queue.remove(q, id, item)
  item = item or queue.get(q, id)
  if not item then return end
  queue.detach(q, id, item)
  for _, part in pairs(queue.hashes(q)) do part.set(id, nil) end
end

-- Whether an item may be taken now. A queue with `patience` gives way to Bindings for that long.
function queue.has_work(q, patience)
  local since = queue.waiting_since(q)
  if not since then return false end
  return now - since >= patience or redis.call('EXISTS', root .. 'binding-now') == 0
end

-- A worker sent a write that got no answer, or fell silent and may have. See leave.lua.
function queue.note_unknown_write()
  redis.call('HSET', root .. 'marks', 'unknown-write', whole(now))
end

function queue.review_is_due(q)
  return redis.call('EXISTS', at(q, 'stirred')) == 1 and redis.call('EXISTS', at(q, 'review-pause')) == 0
end
