-- Reads how the ledger is doing. Changes nothing.
-- In: kinds, queues.
--include queue

local function table_at(key)
  local flat, result = redis.call('HGETALL', root .. key), {}
  for index = 1, #flat, 2 do result[flat[index]] = flat[index + 1] end
  return result
end

local feeds, queues = {}, {}
for _, kind in ipairs(input.kinds) do
  feeds[kind] = {
    listed = redis.call('HEXISTS', root .. 'lists', kind) == 1,
    lag = redis.call('XLEN', root .. 'stream:' .. kind),
    watcher = number_at('feed:' .. kind, 'until') > now and redis.call('HGET', root .. 'feed:' .. kind, 'owner') or '',
  }
end
for _, q in ipairs(input.queues) do
  queues[q] = {
    active = redis.call('ZCARD', at(q, 'active')), taken = redis.call('ZCARD', at(q, 'taken')),
    backing_off = redis.call('HLEN', at(q, 'backoff')), parked = number_at('parked', q),
  }
end

return {
  epoch = ARGV[2], gate_open = gate_is_open(), may_write = number_at('marks', 'may-write-until') > now,
  position = number_at('marks', 'position'), holds = redis.call('HLEN', root .. 'holds'),
  replicas = table.concat(redis.call('ZRANGEBYSCORE', root .. 'replicas', whole(now), '+inf'), ' '),
  unreadable = redis.call('HLEN', root .. 'unreadable'),
  feeds = feeds, queues = queues, counts = table_at('counts'), troubles = table_at('troubles'),
  rivals = table.concat(redis.call('HVALS', root .. 'rivals'), ', '),
}
