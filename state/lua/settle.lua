-- Records the outcome of each taken item. Items that the owner no longer has are left alone.
-- In: queue, lane, owner, outcomes. An outcome has ids, and any of: its own owner, again, park (a group: see `queue.await`),
--     backoff { initial, longest } in ms, wake_at, and lane (where it goes on) with a note for that lane.
--     With none of them the item is done. It may change its priority and its age.
--     One that is handed on may be parked `meanwhile`, so that it keeps its place in line during a write.
--     A pod's outcome may instead be gang: the key of the gang with which it is to wait.
--     To be counted: counts = { name: increase }, and taken_at.
-- Keys: deciding, parked, queue.
--include gangs
--include line
--include timings

local q = input.queue
local delays, notes = queue.hashes(q).backoff, queue.hashes(q).notes

-- Each failed attempt doubles the delay, unless the item was woken before its last delay ran out.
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

local function join_group(id, item, park)
  item.group = park.group
  queue.save(q, id, item)
  redis.call('ZADD', at(q, 'parked:' .. park.group), item.score, item.entry)
  redis.call('HINCRBY', root .. 'parked', q, 1)
  queue.await(q, park.group, park)
end

-- Parks a detached item, sets its timer, or both.
local function rest(id, item, park, due)
  if due then redis.call('ZADD', at(q, 'timers'), whole(due), id) end
  if park then join_group(id, item, park) else queue.save(q, id, item) end
end

-- Its backoff stays, or a member whose Binding is always refused would be tried at the first delay for ever.
local function join_gang(id, item, key)
  if item.changed then return queue.activate(q, id, item) end
  queue.detach(q, id, item)
  queue.set_woken(item, false)
  gangs.join(key, id, item)
end

local function put_down(id, item, outcome)
  if outcome.gang then return join_gang(id, item, outcome.gang) end
  if q == 'gangs' and (outcome.priority or not (outcome.again or outcome.lane)) then gangs.note_decided(id) end
  local park, due, was_changed = outcome.park, outcome.wake_at, item.changed
  local is_handed_on = outcome.lane and not (park or due or outcome.backoff)
  if outcome.backoff then
    due = math.min(back_off(id, outcome.backoff), due or math.huge)
  elseif not (outcome.again or is_handed_on) then
    delays.set(id, nil)
  end
  if not (is_handed_on or outcome.again or was_changed or park or due) then return queue.remove(q, id, item) end

  -- The tenant goes to the back when its search ends, so that a long search earns it no earlier turn.
  if item.lane == 'search' then redis.call('ZADD', in_lane(q, 'search', 'tenants'), 'XX', queue.TURN_TIME, item.tenant or '') end
  queue.detach(q, id, item)
  item.lane = outcome.lane or queue.home(q)
  notes.set(id, outcome.note)
  if outcome.priority then item.score = whole(0 - outcome.priority) end
  if outcome.age then item.entry = string.format('%010.0f', outcome.age) .. string.sub(item.entry, 11) end
  if not outcome.again and item.lane ~= 'decide' or park or due then queue.set_woken(item, false) end
  item.lapses = nil
  if is_handed_on then
    -- What is to be written was decided before the change, so the item is looked at again afterwards.
    item.changed = item.lane == 'write' and was_changed or nil
    item.parked_meanwhile = outcome.meanwhile and true
    if outcome.meanwhile then join_group(id, item, outcome.meanwhile) end
    return queue.enter(q, id, item)
  end
  -- A cure that came during the attempt requeues the item. Twice running, it only has the item's group reviewed:
  -- on a busy cluster, work that cannot fit would otherwise never leave the head of the queue.
  -- A waiter needs neither, since every worker compares its position with the cures.
  item.raced = park and not park.wants and not item.raced and queue.cured_since(park.cures, park.position) or nil
  item.swept = outcome.again and item.swept or nil
  if outcome.again or was_changed or item.raced then queue.enter(q, id, item) else rest(id, item, park, due) end
end

local ids, owners = {}, {}
for _, outcome in ipairs(input.outcomes) do
  for _, id in ipairs(outcome.ids) do ids[#ids + 1] = id end
end
queue.read_ahead(q, ids)
for _, outcome in ipairs(input.outcomes) do
  local owner = outcome.owner or input.owner
  owners[owner] = true
  for _, id in ipairs(outcome.ids) do
    local item = queue.owned(q, id, owner)
    if item then put_down(id, item, outcome) end
  end
end
if input.lane == 'decide' then
  for owner in pairs(owners) do redis.call('HDEL', root .. 'deciding', owner) end
  for _, other in ipairs(line.QUEUES) do
    if other ~= q and (queue.waiting_since(other, 'decide') or other == 'pods' and line.has_room_to_offer()) then ring(other) end
  end
end
count('attempts_' .. q, #ids)
for name, by in pairs(input.counts or {}) do count(name, by) end
if input.counts and input.counts.writes_unknown then queue.note_unknown_write() end
if input.taken_at then timings.observe('batch_' .. q, now - input.taken_at) end
