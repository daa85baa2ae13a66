-- Does what is due, and rings for all work that is waiting. This is what makes a lost message harmless.
-- In: kinds, queues = { name: patience }, sweep_ms, broker (the key of Celery's own queue).
--include holds

local MOST_AT_ONCE, SWEPT_AT_ONCE = 5000, 500
local LOG_AGE_MS, SHORTEST_LOG, BROKER_BACKLOG = 20000, 500, 200

local function due(key)
  return redis.call('ZRANGEBYSCORE', key, '-inf', whole(now), 'LIMIT', 0, MOST_AT_ONCE)
end

-- True once in each period. The first period starts at the first call.
local function every(name, period)
  local last = number_at('marks', name)
  if last == 0 or now - last >= period then redis.call('HSET', root .. 'marks', name, whole(now)) end
  return last ~= 0 and now - last >= period
end

-- Waking costs many times more than listing, so a sweep lists the parked items and each tick wakes some.
local function begin_sweep(q)
  for _, name in ipairs(redis.call('HKEYS', at(q, 'groups'))) do
    call_with('RPUSH', at(q, 'to-sweep'), redis.call('ZRANGE', at(q, 'parked:' .. name), 0, -1))
  end
end

local function sweep_some(q)
  for _, entry in ipairs(redis.call('LPOP', at(q, 'to-sweep'), SWEPT_AT_ONCE)) do
    local id = queue.id_of(entry)
    local item = queue.get(q, id)
    if item and item.group and not redis.call('ZSCORE', at(q, 'stirred'), item.group) then
      item.swept = true
      queue.activate(q, id, item)
    end
  end
end

for _, id in ipairs(due(root .. 'expiries')) do holds.drop(id) end
if redis.call('EXISTS', at('pods', 'to-sweep')) == 1 then
  sweep_some('pods')
elseif input.sweep_ms > 0 and every('swept', input.sweep_ms) then
  begin_sweep('pods')
end

if every('trimmed', LOG_AGE_MS) then
  local position = log.position()
  local oldest = math.min(number_at('marks', 'position-at-trim'), position - SHORTEST_LOG)
  redis.call('XTRIM', root .. 'log', 'MINID', whole(math.max(oldest, 0)))
  redis.call('HSET', root .. 'marks', 'position-at-trim', whole(position))
end

-- While no worker answers, more rings would only fill Redis.
local answered = redis.call('LLEN', input.broker) < BROKER_BACKLOG
for q, patience in pairs(input.queues) do
  for _, part in ipairs({ 'taken', 'timers' }) do
    for _, id in ipairs(due(at(q, part))) do
      local item = queue.get(q, id)
      if item.owner then
        item.lapses = (item.lapses or 0) + 1
        queue.note_unknown_write()
      end
      queue.activate(q, id, item)
    end
  end
  if answered and (queue.has_work(q, patience) or queue.review_is_due(q)) and gate_is_open() then ring(q) end
end
for _, kind in ipairs(input.kinds) do
  if answered and redis.call('XLEN', root .. 'stream:' .. kind) > 0 then ring('ingest:' .. kind) end
end
