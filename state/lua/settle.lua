-- Puts taken items down. Items that the owner no longer has are left alone.
-- In: queue, owner, outcomes. An outcome has an id and any of: again, park { group, cures, position, gist },
--     backoff { initial, longest } in ms, wake_at. With none of them the item is done. It may change its priority.
--     To be counted: counts = { name: increase }, and taken_at.
--include queue
--include timings

local q = input.queue
local delays = queue.hashes(q).backoff

-- A miss doubles the delay. One that came early, because something woke the item, leaves it running.
local function back_off(id, policy)
  local backoff = delays.json(id) or { misses = 0, due = 0 }
  if backoff.due <= now then
    backoff.due = now + math.min(policy.initial * 2 ^ math.min(backoff.misses, 40), policy.longest)
    backoff.misses = backoff.misses + 1
    delays.set(id, cjson.encode(backoff))
    count('backoffs_' .. q)
  end
  return backoff.due
end

local function rest(id, item, park, due)
  queue.detach(q, id, item)
  if due then redis.call('ZADD', at(q, 'timers'), whole(due), id) end
  if park then
    item.group = park.group
    redis.call('ZADD', at(q, 'parked:' .. park.group), item.score, item.entry)
    redis.call('HINCRBY', root .. 'parked', q, 1)
    queue.await(q, park.group, park)
  end
  queue.save(q, id, item)
end

queue.read_ahead(q, pluck(input.outcomes, 'id'))
for _, outcome in ipairs(input.outcomes) do
  local id, park, due = outcome.id, outcome.park, outcome.wake_at
  local item = queue.owned(q, id, input.owner)
  if item then
    if outcome.priority then item.score = whole(0 - outcome.priority) end
    if outcome.backoff then
      due = math.min(back_off(id, outcome.backoff), due or math.huge)
    elseif not outcome.again then
      delays.set(id, nil)
    end
    -- A cure that came during the attempt requeues the item. Twice running, it only stirs the item's group:
    -- on a busy cluster, work that cannot fit would otherwise never leave the head of the queue.
    item.raced = park and not item.raced and queue.cured_since(park.cures, park.position) or nil
    item.swept = outcome.again and item.swept or nil
    item.lapses = nil
    if outcome.again or item.changed or item.raced then
      queue.activate(q, id, item)
    elseif park or due then
      rest(id, item, park, due)
    else
      queue.remove(q, id, item)
    end
  end
end

count('attempts_' .. q, #input.outcomes)
for name, by in pairs(input.counts or {}) do count(name, by) end
if input.counts and input.counts.writes_unknown then queue.note_unknown_write() end
if input.taken_at then timings.observe('batch_' .. q, now - input.taken_at) end
