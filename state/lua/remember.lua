-- Adds entries to the history, each once, and drops the oldest that exceed its bounds.
-- It runs without the prelude, since what happened in an epoch that has just ended has still happened.
-- In:  ARGV = prefix, most entries, most bytes, 'replace' or '', and then each entry's id, time and text.
-- Keys: :history, :history-bytes, :history-entries.

local times, entries, size = ARGV[1] .. ':history', ARGV[1] .. ':history-entries', ARGV[1] .. ':history-bytes'

local function forget(id)
  redis.call('INCRBY', size, 0 - redis.call('HSTRLEN', entries, id))
  redis.call('HDEL', entries, id)
  redis.call('ZREM', times, id)
end

for index = 5, #ARGV, 3 do
  local id, at, text = ARGV[index], ARGV[index + 1], ARGV[index + 2]
  if ARGV[4] == 'replace' then forget(id) end
  if redis.call('HSETNX', entries, id, text) == 1 then
    redis.call('ZADD', times, at, id)
    redis.call('INCRBY', size, #text)
  end
end

local count = redis.call('ZCARD', times)
while count > 0 and (count > tonumber(ARGV[2]) or tonumber(redis.call('GET', size) or 0) > tonumber(ARGV[3])) do
  forget(redis.call('ZRANGE', times, 0, 0)[1])
  count = count - 1
end
