-- Counts the pods of each PodGroup, of any scheduler, and has the group's status written soon after any change.
--   podgroup:<key>  hash: `group` (its model), `refusal` (the last that a pod was told), and how many pods have each state
--   podgroup-pods   hash: uid (kind/uid once it has ended) -> the key and the state under which the pod is counted
-- Keys: podgroup, podgroup-pods.
--include queue

local pod_groups = {}
local GATHER_MS = 1000 -- one write then tells of a whole burst
local changed, in_order = {}, {}

local function change_of(key)
  if not changed[key] then
    changed[key] = { key = key, counts = {} }
    in_order[#in_order + 1] = changed[key]
  end
  return changed[key]
end

local function add(entry, by)
  local key, state = string.match(entry, '^(%S*) (.*)$')
  local counts = change_of(key).counts
  counts[state] = (counts[state] or 0) + by
end

local function id_of(kind, uid)
  return kind == 'pods' and uid or kind .. '/' .. uid
end

-- For a batch of the kind `pods`.
function pod_groups.read_ahead(uids)
  hash('podgroup-pods').read_ahead(uids)
end

-- member: nil, or { gang, state, refusal }.
function pod_groups.see_pod(kind, uid, member)
  local counted, id = hash('podgroup-pods'), id_of(kind, uid)
  local old, new = counted.get(id), member and member.gang .. ' ' .. member.state
  if member and member.refusal then change_of(member.gang).refusal = member.refusal end
  if old == new then return end
  if old then add(old, -1) end
  if new then add(new, 1) end
  counted.set(id, new)
end

local SOURCES = { podgroups = 'coscheduling', ['podgroups.volcano'] = 'volcano' }

-- The key of a PodGroup's gang, as `GangName.key` has it. Nil for any other kind. An object's name needs no quoting.
function pod_groups.key_of(kind, title)
  if not SOURCES[kind] then return nil end
  local namespace, name = string.match(title, '^([^/]*)/(.*)$')
  return 'gang:' .. namespace .. ':' .. SOURCES[kind] .. ':' .. name .. ':'
end

local function offer_for(key)
  return { id = key, body = '', digest = '', tenant = string.match(key, '^gang:([^:]*)'), quiet = true }
end

-- `group` is nil if it is gone. With `admits`, its operator may be waiting for `Inqueue`.
function pod_groups.see_group(key, group, admits)
  change_of(key)
  if not group then return redis.call('HDEL', root .. 'podgroup:' .. key, 'group') end
  redis.call('HSET', root .. 'podgroup:' .. key, 'group', group)
  if admits then
    queue.offer('admissions', offer_for(key))
    queue.wake('admissions', key)
  end
end

-- Gives whether the group exists.
local function store_counts(each)
  local name = root .. 'podgroup:' .. each.key
  if each.refusal then redis.call('HSET', name, 'refusal', each.refusal) end
  for state, by in pairs(each.counts) do
    if by ~= 0 and redis.call('HINCRBY', name, state, by) == 0 then redis.call('HDEL', name, state) end
  end
  if redis.call('HEXISTS', name, 'group') == 1 then return true end
  if redis.call('HLEN', name) == 1 then redis.call('HDEL', name, 'refusal') end
  return false
end

at_end(function()
  for _, each in ipairs(in_order) do
    if store_counts(each) then
      local item = queue.get('podgroups', each.key)
      if not item then
        queue.offer_at('podgroups', offer_for(each.key), now + GATHER_MS)
      elseif item.owner then
        queue.wake('podgroups', each.key, item)
      end
    end
  end
end)
