-- Renews a watcher's proposal of settings, and starts a new epoch if the live one has other settings than the
-- newest that any watcher still proposes. Settings are as old as their oldest proposal, so one more replica
-- with the old settings changes nothing.
-- A proposal is { settings, placement, since, expires }, by replica. Proposals outlive epochs.
-- In:  replica, settings, placement, withdraws, lease_ms, fresh (an id), doubt_ms (how long a write may take to land),
--      and in case Redis has lost them: since, and last (the settings of the last epoch that the caller knew).
-- Out: since, settings (of the epoch that is live now), ended.
-- Keys: :epoch, :epochs, :proposals, admitted, long-writes, marks.

local epoch, proposals = ARGV[1] .. ':epoch', ARGV[1] .. ':proposals'

local function live_proposals()
  local flat, live = redis.call('HGETALL', proposals), {}
  for index = 1, #flat, 2 do
    local proposal = cjson.decode(flat[index + 1])
    if proposal.expires > now then live[flat[index]] = proposal else redis.call('HDEL', proposals, flat[index]) end
  end
  return live
end

local function newest(live)
  local ages, best = {}, nil
  for _, each in pairs(live) do ages[each.settings] = math.min(ages[each.settings] or each.since, each.since) end
  for settings, since in pairs(ages) do
    if not best or since > ages[best] or (since == ages[best] and settings > best) then best = settings end
  end
  return best
end

local function drops_a_lease(before, after)
  before, after = cjson.decode(before), cjson.decode(after)
  local kept = {}
  for _, name in ipairs(after.scheduler_names) do kept[name] = before.lease_namespace == after.lease_namespace end
  for _, name in ipairs(before.scheduler_names) do
    if not kept[name] then return true end
  end
end

-- An epoch that never held its Leases has not yet waited out the one before it.
local function last_write_lands_at()
  local is_admitted = redis.call('EXISTS', root .. 'admitted') == 1
  local last_sent = is_admitted and number_at('marks', 'may-write-until') or now + input.lease_ms
  local longest = redis.call('ZRANGE', root .. 'long-writes', -1, -1, 'WITHSCORES')[2]
  return math.max(last_sent + input.doubt_ms, tonumber(longest or 0))
end

local function since_when(live)
  local first, latest = input.since, now
  for _, each in pairs(live) do
    if each.settings == input.settings then first = math.min(first or each.since, each.since) end
    latest = math.max(latest, each.since + 1)
  end
  return first or latest
end

local live = live_proposals()
local since = since_when(live)
redis.call('HDEL', proposals, input.replica) -- first, because a full Redis lets a script go on that has deleted
live[input.replica] = nil
if not input.withdraws then
  live[input.replica] = {
    settings = input.settings, placement = input.placement, since = since, expires = now + input.lease_ms,
  }
  redis.call('HSET', proposals, input.replica, cjson.encode(live[input.replica]))
end

local current, wanted = redis.call('HGET', epoch, 'settings'), newest(live)
if not wanted or wanted == current then return { since = since, settings = current } end

-- The new epoch waits out its own Leases. One that it lacks would hold nothing back, so it waits by the clock.
local before = current or input.last
if before and drops_a_lease(before, wanted) then
  local waits_until = tonumber(redis.call('HGET', epoch, 'not-before') or 0)
  redis.call('HSET', epoch, 'not-before', whole(math.max(waits_until, last_write_lands_at())))
end
redis.call('HSET', epoch, 'id', input.fresh, 'settings', wanted)
if current then redis.call('HSET', epoch, 'cause', 'settings') end
redis.call('SADD', ARGV[1] .. ':epochs', input.fresh)
return { since = since, settings = wanted, ended = true }
