-- A replica has stopped. If it was the last, and no write may still land, the epoch stops writing.
-- In:  replica, doubt_ms (for how long a write of unknown outcome may still land).
-- Out: last, which means that the Leases may be released.
-- Keys: long-writes, marks, queue, replicas.
--include queue

local function is_in_doubt()
  if now - number_at('marks', 'unknown-write') < input.doubt_ms then return true end
  if redis.call('ZCOUNT', root .. 'long-writes', whole(now), '+inf') > 0 then return true end
  for _, q in ipairs({ 'pods', 'requests', 'permits', 'allocations', 'orders' }) do
    if redis.call('EXISTS', at(q, 'taken')) == 1 then return true end
  end
  -- An agent's call writes its permit itself, and leaves the VM here for a worker to make sure.
  return redis.call('EXISTS', at('permits', 'timers'), in_lane('permits', 'write', 'active')) > 0
end

redis.call('ZREM', root .. 'replicas', input.replica)
local last = redis.call('ZCOUNT', root .. 'replicas', whole(now), '+inf') == 0 and not is_in_doubt()
if last then redis.call('HDEL', root .. 'marks', 'may-write-until') end
return { last = last }
