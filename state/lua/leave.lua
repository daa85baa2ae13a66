-- A replica has stopped. If it was the last, and no Binding is in doubt, the epoch stops writing.
-- In:  replica.
-- Out: last, which means that the Leases may be released.
--include queue

redis.call('ZREM', root .. 'replicas', input.replica)
local last = redis.call('ZCOUNT', root .. 'replicas', whole(now), '+inf') == 0
  and redis.call('EXISTS', at('pods', 'taken'), at('pods', 'backoff')) == 0
if last then redis.call('HDEL', root .. 'marks', 'may-write-until') end
return { last = last }
