-- Tells a process for how long it may write to the API server, and notes that its replica may be writing.
-- In:  replica, linger_ms (how long a write may take to land).
-- Out: now, leases (the UIDs that the epoch was admitted with, or false), remaining_ms,
--      and of long writes: how many may yet land, the last one's serial, and the last that a Lease covers.
-- Keys: admitted, long-writes, marks, replicas.

local remaining = math.max(number_at('marks', 'may-write-until') - now, 0)
redis.call('ZREMRANGEBYSCORE', root .. 'replicas', '-inf', whole(now))
redis.call('ZADD', root .. 'replicas', 'GT', whole(now + remaining + input.linger_ms), input.replica)
redis.call('ZREMRANGEBYSCORE', root .. 'long-writes', '-inf', whole(now))
return {
  now = now, leases = redis.call('GET', root .. 'admitted'), remaining_ms = remaining,
  long_writes = redis.call('ZCARD', root .. 'long-writes'),
  announced = number_at('marks', 'long-write-announced'), covered = number_at('marks', 'long-write-covered'),
}
