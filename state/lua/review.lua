-- Records what a review found for each group: wake its first members, wait for new cures, or leave it
-- to the search lane. A group that keeps members after a wake stays due, so it is reviewed again once
-- those are placed.
-- In:  queue, lane, pause_ms (until the lane's next review),
--      findings = [{ group, and one of wake (a count), park (see `queue.await`), slow }].
-- Out: unwoken = { group: count }, for those that had more to wake than one script may.
-- Keys: queue.
--include queue

local q, lane = input.queue, input.lane
local to_review = in_lane(q, lane, 'to-review')
local WOKEN_AT_ONCE = 1000
local woken, unwoken = 0, {}

local function wake(name, wanted)
  local parked = at(q, 'parked:' .. name)
  wanted = math.min(wanted, redis.call('ZCARD', parked))
  local most = math.min(wanted, WOKEN_AT_ONCE - woken)
  if wanted > most then unwoken[name] = wanted - most end
  if most == 0 then return end
  redis.call('ZADD', to_review, 'XX', whole(now), name) -- behind the groups that have yet to be reviewed
  for _, entry in ipairs(redis.call('ZRANGE', parked, 0, most - 1)) do
    local id = queue.id_of(entry)
    local item = queue.get(q, id)
    local was_writing = item.parked_meanwhile
    queue.detach(q, id, item)
    if was_writing then -- only to say that it must wait
      item.lane = queue.home(q)
      queue.hashes(q).notes.set(id, nil)
    end
    queue.set_woken(item, item.lane == 'decide')
    queue.enter(q, id, item)
  end
  queue.rerank(q, name)
  woken = woken + most
end

if (input.pause_ms or 0) > 0 then
  redis.call('SET', in_lane(q, lane, 'review-pause'), '', 'PX', whole(input.pause_ms))
elseif input.pause_ms then
  redis.call('DEL', in_lane(q, lane, 'review-pause'))
end
for _, finding in ipairs(input.findings) do
  local name = finding.group
  if finding.wake then
    wake(name, finding.wake)
  elseif redis.call('EXISTS', at(q, 'parked:' .. name)) == 0 then
    redis.call('ZREM', to_review, name)
  elseif finding.slow then
    redis.call('ZREM', to_review, name)
    queue.rerank(q, name, true)
    queue.ask_review(q, 'search', { name })
  else
    queue.await(q, name, finding.park, true)
  end
end
return { unwoken = unwoken }
