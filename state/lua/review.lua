-- Records what a review found for each stirred group: wake its first members, wait for new cures, or leave it
-- to the search lane. A group that keeps members after a wake stays stirred, so it is reviewed again once
-- those are placed.
-- In:  queue, lane, pause_ms, findings = [{ group, and one of wake (a count), park { cures, position, gist }, slow }].
-- Out: unwoken = { group: count }, for those that had more to wake than one script may.
--include queue

local q, lane = input.queue, input.lane
local stirred = in_lane(q, lane, 'stirred')
local WOKEN_AT_ONCE = 1000
local woken, unwoken = 0, {}

local function wake(name, wanted)
  local parked = at(q, 'parked:' .. name)
  wanted = math.min(wanted, redis.call('ZCARD', parked))
  local most = math.min(wanted, WOKEN_AT_ONCE - woken)
  if wanted > most then unwoken[name] = wanted - most end
  if most == 0 then return end
  redis.call('ZADD', stirred, 'XX', whole(now), name) -- behind the groups that have yet to be reviewed
  for _, entry in ipairs(redis.call('ZRANGE', parked, 0, most - 1)) do queue.wake(q, queue.id_of(entry)) end
  woken = woken + most
end

if input.pause_ms > 0 then
  redis.call('SET', in_lane(q, lane, 'review-pause'), '', 'PX', whole(input.pause_ms))
else
  redis.call('DEL', in_lane(q, lane, 'review-pause'))
end
for _, finding in ipairs(input.findings) do
  local name = finding.group
  if finding.wake then
    wake(name, finding.wake)
  elseif redis.call('ZREM', stirred, name) == 1 then
    if finding.slow then
      queue.stir(q, 'search', { name })
    else
      queue.forget_group(q, name)
      queue.await(q, name, finding.park)
    end
  end
end
return { unwoken = unwoken }
