-- Takes the next step through a kind's stream, or changes nothing. A step is one entry, or as much of it as
-- can be done without holding Redis for long.
-- In:  kind, step (how many were taken before), entry (its number), list (the stamp), ends_list, bytes,
--      changes (those still to be applied), kinds (how many open the gate), shadow, scale_up (see lib/orders).
-- Out: result = applied | stale (another worker took the step) | wait (a commit has the turn, and will ring);
--      changes (how many), set_aside = [{ key, problem }].
-- Keys: bells, feed, gate, ingesting, lists, stamps, stream, unreadable.
--include admission
--include pod_groups
--include shadow
--include kinds/nodes
--include kinds/pods
--include kinds/requests
--include kinds/slices
--include kinds/vms

local kind = input.kind
local special = {
  devicetaintrules = ingest_taint_rule,
  nodes = ingest_node,
  pods = ingest_pod,
  provisioningrequests = ingest_request,
  resourceslices = ingest_slice,
  virtualmachinemigrations = ingest_migration,
  virtualmachines = ingest_vm,
}

local READ_AHEAD, WALKED_AT_ONCE, EFFORT_A_CHANGE = 10, 100, 3
local feed, bell = root .. 'feed:' .. kind, 'ingest:' .. kind

if number_at('feed:' .. kind, 'step') ~= input.step then return { result = 'stale' } end
if kind == 'pods' and admission.turn_is_anothers('') then
  redis.call('HDEL', root .. 'bells', bell)
  redis.call('DEL', root .. 'ingesting:' .. kind .. ':' .. whole(input.step))
  return { result = 'wait' }
end
-- A full Redis refuses this first write or none, so that error is never taken for an event's.
redis.call('HSET', feed, 'step', whole(input.step + 1), 'applied-at', whole(now))

local stamps, stamp, unreadable = hash('stamps:' .. kind), whole(input.list), hash('unreadable')
local applied, set_aside = 0, {}
local is_of_pods = kind == 'pods' or string.sub(kind, 1, 5) == 'pods.'

local function handle(change)
  local group = pod_groups.key_of(kind, change.key)
  if change.body or not change.problem then
    if special[kind] then
      special[kind](change)
    elseif log.put_object(kind, change.key, change.body) then
      if change.cure then log.cure(change.cure) end -- the object's own, beside its kind's
      if change.is_job then seats.see_job(kind, change.key) end
      if change.preemptor then queue.offer('requests', change.preemptor) end
      if group or change.gang then queue.wake('gangs', group or change.gang) end
    end
    if group and not input.shadow then pod_groups.see_group(group, change.pod_group, change.admits) end
    if is_of_pods then pod_groups.see_pod(kind, change.key, change.member) end
    if input.shadow then shadow.see(kind, change) end
  elseif change.stand_in and not holds.has(change.key) then
    holds.put(change.key, change.stand_in.hold, change.stand_in.pod)
  end
end

-- An object that cannot be read or applied keeps its last good state. It is stamped, so a later list tries again.
local function apply(change)
  local has_worked, failure = pcall(handle, change)
  if not has_worked then
    change.problem = message_of(failure)
    set_aside[#set_aside + 1] = { key = change.key, problem = change.problem }
  end
  stamps.set(change.key, (change.body or change.problem) and stamp)
  unreadable.set(kind .. '/' .. change.key, change.problem)
  applied, effort = applied + 1, effort + EFFORT_A_CHANGE
end

-- These three give whether they are done. If not, the next step goes on from where they stopped.
local function apply_changes()
  local keys = pluck(input.changes, 'key')
  for index, change in ipairs(input.changes) do
    if has_run_long() then
      redis.call('HINCRBY', feed, 'applied', index - 1)
      return false
    end
    if kind == 'pods' and index % READ_AHEAD == 1 then
      local uids = { unpack(keys, index, math.min(index + READ_AHEAD - 1, #keys)) }
      holds.read_ahead(uids)
      pod_groups.read_ahead(uids)
    end
    apply(change)
  end
  if input.ends_list then redis.call('HINCRBY', feed, 'applied', #keys) end
  return true
end

-- Visits each field of a hash. A page that was cut short is visited again, so `visit` must skip what it has done.
local function walk(name, visit)
  local mark = 'walked:' .. name
  local cursor = redis.call('HGET', feed, mark) or '0'
  while cursor ~= 'done' do
    local page = redis.call('HSCAN', root .. name, cursor, 'COUNT', WALKED_AT_ONCE)
    for index = 1, #page[2], 2 do
      if has_run_long() then return false end
      visit(page[2][index], page[2][index + 1])
    end
    cursor, effort = page[1] == '0' and 'done' or page[1], effort + #page[2] / 2
    redis.call('HSET', feed, mark, cursor)
  end
  return true
end

local function end_list()
  local is_swept = walk('stamps:' .. kind, function(key, stamped)
    if tonumber(stamped) < input.list and stamps.get(key) == stamped then apply({ key = key }) end
  end)
  if not is_swept then return false end
  if redis.call('HGET', root .. 'lists', kind) ~= stamp then
    log.put_object('unserved', kind, redis.call('HGET', feed, 'version') == '' and '{}' or nil)
    redis.call('HSET', root .. 'lists', kind, stamp)
    log.append('list', kind, stamp)
    log.cure(kind)
  end
  if redis.call('HLEN', root .. 'lists') >= input.kinds and redis.call('EXISTS', root .. 'gate') == 0 then
    if not orders.resume(walk) then return false end
    redis.call('SET', root .. 'gate', whole(now))
    ring('pods')
    ring('requests')
    if queue.waiting_since('gangs', 'decide') then ring('gangs') end
    if input.shadow then ring('shadow') end
  end
  redis.call('HDEL', feed, 'walked:stamps:' .. kind, 'walked:rooms')
  return true
end

if apply_changes() and (not input.ends_list or end_list()) then
  redis.call('HSET', feed, 'cursor', whole(input.entry), 'applied', 0)
  redis.call('HDEL', feed, 'at:' .. whole(input.entry % 64))
  redis.call('HINCRBY', feed, 'bytes', whole(0 - input.bytes))
  redis.call('XTRIM', root .. 'stream:' .. kind, 'MINID', whole(input.entry + 1))
end
-- The bell counts as ringing until the stream is empty, so that a busy kind has one message, and not a queue of them.
if redis.call('XLEN', root .. 'stream:' .. kind) > 0 then
  redis.call('HSET', root .. 'bells', bell, whole(now))
else
  redis.call('HDEL', root .. 'bells', bell)
end
return { result = 'applied', changes = applied, set_aside = set_aside }
