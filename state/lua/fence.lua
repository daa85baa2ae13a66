-- Tells a process for how long it may write to the API server, and notes that its replica may be writing.
-- In:  replica, linger_ms (how long a write may take to land).
-- Out: now, leases (the UIDs that the epoch was admitted with, or false), remaining_ms.

local remaining = math.max(number_at('marks', 'may-write-until') - now, 0)
redis.call('ZREMRANGEBYSCORE', root .. 'replicas', '-inf', whole(now))
redis.call('ZADD', root .. 'replicas', 'GT', whole(now + remaining + input.linger_ms), input.replica)
return { now = now, leases = redis.call('GET', root .. 'admitted'), remaining_ms = remaining }
