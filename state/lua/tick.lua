-- Does what is due, and rings for all work that is waiting. This is what makes a lost message harmless.
-- In: kinds, queues = [{ name, lanes, deferral }], sweep_ms, brokers = { lane: the key of its Celery queue }.
-- Keys: cures-to-offer, expiries, log, marks, progress, queue, stream.
--include holds
--include line

local SWEPT_AT_ONCE = 500
local LOG_AGE_MS, SHORTEST_LOG, BROKER_BACKLOG = 20000, 500, 200
local DUE_AT_ONCE = 500 -- the rest waits for the next tick

local function due(key)
  return redis.call('ZRANGEBYSCORE', key, '-inf', whole(now), 'LIMIT', 0, DUE_AT_ONCE)
end

-- True once in each period. The first period starts at the first call.
local function every(name, period)
  local last = number_at('marks', name)
  if last == 0 or now - last >= period then redis.call('HSET', root .. 'marks', name, whole(now)) end
  return last ~= 0 and now - last >= period
end

-- A sweep goes through the queue a page at each tick, and wakes the parked items.
local function sweep(q, cursor)
  local page = redis.call('HSCAN', at(q, 'items'), cursor, 'COUNT', SWEPT_AT_ONCE)
  for index = 1, #page[2], 2 do
    local id = page[2][index]
    local item = queue.get(q, id)
    if item.group and not item.gang
      and not redis.call('ZSCORE', in_lane(q, 'decide', 'to-review'), item.group)
      and not redis.call('ZSCORE', in_lane(q, 'search', 'to-review'), item.group) then
      item.swept = true
      queue.activate(q, id, item)
    end
  end
  redis.call('HSET', root .. 'marks', 'sweep-cursor', page[1])
end

for _, id in ipairs(due(root .. 'expiries')) do
  if has_run_long() then break end
  holds.drop(id)
end
for _ = 1, DUE_AT_ONCE do
  local cure = redis.call('SPOP', root .. 'cures-to-offer')
  if not cure or not queue.offer_cure(cure) then break end
end

local cursor = redis.call('HGET', root .. 'marks', 'sweep-cursor') or '0'
if cursor ~= '0' or input.sweep_ms > 0 and every('swept', input.sweep_ms) then sweep('pods', cursor) end

if every('trimmed', LOG_AGE_MS) then
  local position = log.position()
  local oldest = math.min(number_at('marks', 'position-at-trim'), position - SHORTEST_LOG)
  redis.call('XTRIM', root .. 'log', 'MINID', whole(math.max(oldest, 0)))
  redis.call('HSET', root .. 'marks', 'position-at-trim', whole(position))
end

-- While no worker answers, more rings would only fill Redis.
local function ring_in(lane, bell)
  if redis.call('LLEN', input.brokers[lane]) < BROKER_BACKLOG then ring(bell) end
end

for _, each in ipairs(input.queues) do
  local q = each.name
  if redis.call('EXISTS', at(q, 'items')) == 1 then
    for _, part in ipairs({ 'taken', 'timers' }) do
      for _, id in ipairs(due(at(q, part))) do
        if has_run_long() then break end
        local item = queue.get(q, id)
        local was_changed = item.changed
        if item.owner then
          item.lapses = (item.lapses or 0) + 1
          queue.note_unknown_write()
        end
        queue.detach(q, id, item)
        item.changed = item.lane ~= queue.home(q) and was_changed or nil
        queue.enter(q, id, item)
      end
    end
    for _, lane in ipairs(each.lanes) do
      if (queue.has_work(q, lane, each.deferral) or queue.review_is_due(q, lane)) and gate_is_open(q) then
        ring_in(lane, queue.bell(q, lane))
      end
    end
  end
end
if not gate_is_open() then redis.call('HSET', root .. 'progress', 'shut', whole(now)) end
if line.has_room_to_offer() and gate_is_open() then ring_in('decide', 'pods') end
for _, kind in ipairs(input.kinds) do
  if redis.call('XLEN', root .. 'stream:' .. kind) > 0 then ring_in('ingest', 'ingest:' .. kind) end
end
