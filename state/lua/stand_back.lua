-- Records one watcher's look at kube-scheduler's Lease. `default-scheduler` is served while the mark
-- `lapsed-lease` is set, which holds the version at which the Lease was found lapsed.
-- In:  asked_at, version, obstacle (empty if the Lease has lapsed), group (where that name's pods and gangs are parked).
-- Out: stands_back.
-- Keys: marks, queue, troubles.
--include queue

local marks, troubles = root .. 'marks', root .. 'troubles'
local lapsed = redis.call('HGET', marks, 'lapsed-lease')

if input.obstacle == '' then
  -- A look that began before another watcher stood back may have missed kube-scheduler's return.
  if not lapsed and input.asked_at > number_at('marks', 'stood-back') then
    lapsed = input.version
    redis.call('HSET', marks, 'lapsed-lease', lapsed)
    redis.call('HDEL', troubles, 'default-scheduler')
  end
elseif input.version ~= lapsed then -- a watcher that has just started has yet to wait out what another has
  if lapsed then
    redis.call('HDEL', marks, 'lapsed-lease') -- first, because a full Redis lets a script go on that has deleted
    redis.call('HSET', marks, 'stood-back', whole(now))
  end
  redis.call('HSET', troubles, 'default-scheduler', input.obstacle)
  lapsed = false
end

for _, q in ipairs(lapsed and { 'pods', 'gangs' } or {}) do
  if redis.call('EXISTS', at(q, 'parked:' .. input.group)) == 1 then queue.ask_review(q, queue.home(q), { input.group }) end
end
return { stands_back = not lapsed }
