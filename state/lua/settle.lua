-- Puts taken items down. Items that the owner no longer has are left alone.
-- In: queue, outcomes. An outcome has an id, its owner, and any of: again, park { group, cures, position, gist },
--     backoff { initial, longest } in ms, wake_at, and lane (where it goes on) with a note for that lane.
--     With none of them the item is done. It may change its priority.
--     To be counted: counts = { name: increase }, and taken_at.
--include queue
--include timings

local q = input.queue
local delays, notes = queue.hashes(q).backoff, queue.hashes(q).notes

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

-- For an item that is nowhere.
local function rest(id, item, park, due)
  if due then redis.call('ZADD', at(q, 'timers'), whole(due), id) end
  if park then
    item.group = park.group
    redis.call('ZADD', at(q, 'parked:' .. park.group), item.score, item.entry)
    redis.call('HINCRBY', root .. 'parked', q, 1)
    queue.await(q, park.group, park)
  end
  queue.save(q, id, item)
end

local function put_down(id, item, outcome)
  local park, due, was_changed = outcome.park, outcome.wake_at, item.changed
  local is_handed_on = outcome.lane and not (park or due or outcome.backoff)
  if outcome.backoff then
    due = math.min(back_off(id, outcome.backoff), due or math.huge)
  elseif not (outcome.again or is_handed_on) then
    delays.set(id, nil)
  end
  if not (is_handed_on or outcome.again or was_changed or park or due) then return queue.remove(q, id, item) end

  -- The tenant has had its turn only now, however long that took.
  if item.lane == 'search' then redis.call('ZADD', in_lane(q, 'search', 'tenants'), 'XX', whole(now), item.tenant or '') end
  queue.detach(q, id, item)
  item.lane = outcome.lane or queue.home(q)
  notes.set(id, outcome.note)
  if outcome.priority then item.score = whole(0 - outcome.priority) end
  item.lapses = nil
  if is_handed_on then
    -- What is to be written was decided before the change, so the item is looked at again afterwards.
    item.changed = item.lane == 'write' and was_changed or nil
    return queue.enter(q, id, item)
  end
  -- A cure that came during the attempt requeues the item. Twice running, it only stirs the item's group:
  -- on a busy cluster, work that cannot fit would otherwise never leave the head of the queue.
  item.raced = park and not item.raced and queue.cured_since(park.cures, park.position) or nil
  item.swept = outcome.again and item.swept or nil
  if outcome.again or was_changed or item.raced then queue.enter(q, id, item) else rest(id, item, park, due) end
end

queue.read_ahead(q, pluck(input.outcomes, 'id'))
for _, outcome in ipairs(input.outcomes) do
  local item = queue.owned(q, outcome.id, outcome.owner or input.owner)
  if item then put_down(outcome.id, item, outcome) end
end
count('attempts_' .. q, #input.outcomes)
for name, by in pairs(input.counts or {}) do count(name, by) end
if input.counts and input.counts.writes_unknown then queue.note_unknown_write() end
if input.taken_at then timings.observe('batch_' .. q, now - input.taken_at) end
