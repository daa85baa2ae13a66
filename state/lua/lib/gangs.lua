-- Gangs. A gang that has something to decide is one item of the `gangs` queue. Its pods stay in the `pods` queue,
-- parked on no cure in a group that has the gang's key. Only the gang's owner starts them, or releases them.
-- A resting gang's note is the number of waiting pods below which it need not be decided again.
--   resuming  set: the gangs that had bound members at a rebuild. Until those are decided, the gate is open only to them.
-- Keys: gate, parked, queue, resuming.
--include queue

local gangs = {}
local QUIET_MS = 1000 -- QUIET_SECONDS in state/gangs.py
local FIRST_PRIORITY = 2 ^ 31

local stirred, in_order = {}, {}

-- Has the gang decided again. `pod` is the item of a pod that has joined it, if that is all the news.
function gangs.stir(key, pod)
  if not stirred[key] then
    stirred[key] = { key = key, pod = pod, only_grew = true }
    in_order[#in_order + 1] = stirred[key]
  end
  if not pod then stirred[key].only_grew = false end
end

local function is_at_rebuild()
  return redis.call('EXISTS', root .. 'gate') == 0
end

local function offer(key, pod)
  local place = { priority = FIRST_PRIORITY, age = 0 }
  if not is_at_rebuild() then
    -- With no pod to go by it is first, until its first decision gives it its place.
    place = pod and { priority = 0 - pod.score, age = tonumber(string.sub(pod.entry, 1, 10)) }
      or { priority = FIRST_PRIORITY, age = 1 }
  end
  place.id, place.body, place.digest, place.tenant = key, '', '', string.match(key, '^gang:([^:]*)')
  queue.offer('gangs', place)
end

local function can_wait(key, item)
  return not item.owner
    and redis.call('ZCARD', at('pods', 'parked:' .. key)) < tonumber(queue.hashes('gangs').notes.get(key) or 0)
    and not redis.call('ZSCORE', in_lane('gangs', item.lane, 'active'), key)
end

at_end(function()
  for _, each in ipairs(in_order) do
    local key = each.key
    local is_new = not queue.get('gangs', key)
    if is_new then offer(key, each.pod) end
    local item = queue.get('gangs', key)
    item.stirred = now
    queue.save('gangs', key, item)
    if each.only_grew and can_wait(key, item) then
      redis.call('ZADD', at('gangs', 'timers'), 'NX', whole(now + QUIET_MS), key)
    elseif not is_new then
      queue.wake('gangs', key, item)
    end
  end
end)

-- Parks a pod's item with its gang. The item must not be active, owned or parked already.
function gangs.join(key, id, item)
  item.group, item.gang, item.lane = key, true, 'decide'
  queue.save('pods', id, item)
  call_later('ZADD', at('pods', 'parked:' .. key), item.score, item.entry)
  redis.call('HINCRBY', root .. 'parked', 'pods', 1)
  gangs.stir(key, item)
end

-- For `queue.offer`, to park a new pod with its gang at once.
function gangs.joining(key)
  return function(_, id, item) gangs.join(key, id, item) end
end

-- For a new member that waits for its request before it joins. The members that have joined are told the new count.
function gangs.see_consumer(key, id)
  if queue.get('gangs', key) then gangs.stir(key, queue.get('pods', id)) end
end

-- For a pod's item, or nil, before it changes or goes.
function gangs.see_change(item)
  if item and item.gang then gangs.stir(item.group) end
end

-- For any pod's hold, as `old` gives way to `hold`. Either may be nil.
function gangs.see_hold(old, hold)
  local key = hold and hold.gang or old and old.gang
  if not key or (old and hold and old.digest == hold.digest) then return end
  if not old and is_at_rebuild() then
    redis.call('SADD', root .. 'resuming', key)
    return gangs.stir(key)
  end
  queue.wake('gangs', key)
  if old then log.cure('gangs') end -- its further members may now be needed for the minimum
end

function gangs.note_decided(key)
  redis.call('SREM', root .. 'resuming', key)
end
