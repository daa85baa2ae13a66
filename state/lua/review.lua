-- Records what a review found for each stirred group: wake its first members, or wait for new cures.
-- A group that keeps members after a wake stays stirred, so it is reviewed again once those are placed.
-- In: queue, pause_ms, findings = [{ group, and either wake (a count) or park { cures, position, gist } }].
--include queue

local q = input.queue
if input.pause_ms > 0 then
  redis.call('SET', at(q, 'review-pause'), '', 'PX', whole(input.pause_ms))
else
  redis.call('DEL', at(q, 'review-pause'))
end

for _, finding in ipairs(input.findings) do
  local name = finding.group
  if finding.wake then
    redis.call('ZADD', at(q, 'stirred'), 'XX', whole(now), name) -- behind the groups that have yet to be reviewed
    for _, entry in ipairs(redis.call('ZRANGE', at(q, 'parked:' .. name), 0, whole(finding.wake - 1))) do
      queue.wake(q, queue.id_of(entry))
    end
  elseif redis.call('ZSCORE', at(q, 'stirred'), name) then
    queue.forget_group(q, name)
    queue.await(q, name, finding.park)
  end
end
