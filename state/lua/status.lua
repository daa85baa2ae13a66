-- Reads how the ledger is doing. Changes nothing.
-- In: kinds, queues = [{ name, lanes, deferral }].
-- Keys: counts, holds, lists, marks, parked, progress, queue, replicas, rivals, stream, troubles, unreadable.
--include queue

local function table_at(key)
  local flat, result = redis.call('HGETALL', root .. key), {}
  for index = 1, #flat, 2 do result[flat[index]] = flat[index + 1] end
  return result
end

local feeds, queues, lanes = {}, {}, {}

-- Notes `count` items, of which the oldest came at `since`. They stand still from then, or from `progress`.
local function note(lane, count, since, progress)
  local seen = lanes[lane] or { backlog = 0, oldest_ms = 0, still_ms = 0 }
  lanes[lane], seen.backlog = seen, seen.backlog + count
  if count > 0 then
    seen.oldest_ms = math.max(seen.oldest_ms, now - since)
    seen.still_ms = math.max(seen.still_ms, now - math.max(since, progress))
  end
end

for _, kind in ipairs(input.kinds) do
  local feed, lag = 'feed:' .. kind, redis.call('XLEN', root .. 'stream:' .. kind)
  feeds[kind] = {
    listed = redis.call('HEXISTS', root .. 'lists', kind) == 1,
    lag = lag,
    watcher = number_at(feed, 'until') > now and redis.call('HGET', root .. feed, 'owner') or '',
  }
  local since = number_at(feed, 'at:' .. whole((number_at(feed, 'cursor') + 1) % 64))
  note('ingest', lag, since > 0 and since or now, number_at(feed, 'applied-at'))
end

-- Work that waits for the gate, or that gives way to Bindings, is not standing still.
local opened_at = gate_opened_at()
for _, each in ipairs(input.queues) do
  local q, active = each.name, 0
  for _, lane in ipairs(each.lanes) do
    local count, since = redis.call('ZCARD', in_lane(q, lane, 'active')), queue.waiting_since(q, lane) or now
    local progress = math.max(number_at('progress', lane), opened_at)
    note(lane, count, since, queue.has_work(q, lane, each.deferral) and progress or now)
    if queue.review_is_due(q, lane) then
      local to_review = in_lane(q, lane, 'to-review')
      local first = redis.call('ZRANGE', to_review, 0, 0, 'WITHSCORES')
      note(lane, redis.call('ZCARD', to_review), tonumber(first[2]), progress)
    end
    active = active + count
  end
  queues[q] = {
    active = active, taken = redis.call('ZCARD', at(q, 'taken')),
    backing_off = redis.call('HLEN', at(q, 'backoff')), parked = number_at('parked', q),
  }
end

return {
  epoch = ARGV[2], gate_open = gate_is_open(), may_write = number_at('marks', 'may-write-until') > now,
  position = number_at('marks', 'position'), holds = redis.call('HLEN', root .. 'holds'),
  replicas = table.concat(redis.call('ZRANGEBYSCORE', root .. 'replicas', whole(now), '+inf'), ' '),
  unreadable = redis.call('HLEN', root .. 'unreadable'),
  feeds = feeds, queues = queues, lanes = lanes, counts = table_at('counts'), troubles = table_at('troubles'),
  rivals = table.concat(redis.call('HVALS', root .. 'rivals'), ', '),
}
