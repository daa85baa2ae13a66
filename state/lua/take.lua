-- Leases a lane's first items to one owner, once the gate is open. Groups due for review come first, if asked for.
-- Tenants take turns: the one served longest ago comes first.
-- In:  queue, lane, owner, limit, lease_ms, deferral, review, and optionally: tenants (at most how many),
--      share (the most items that the caller may have of one tenant), busy = { tenant: how many it has }.
-- Out: now, shapes (by key), and groups, or items with `more` (others are left). In the decide lane also
--      is_behind (another worker has a batch that is ahead) and has_room_to_offer (see lib/line).
-- Keys: bells, deciding, progress, queue, taken-by.
--include deferral
--include line

local q, lane = input.queue, input.lane
local GROUPS_A_REVIEW = 500
local REVIEW_LEASE_MS = lane == 'search' and 70000 or 1000
local REPEAT_MS = 15000 -- for so long, a repeat of this call takes no second batch
local MOST_BYTES = 2000000 -- a worker's time for a batch grows with its text
local stored, items, groups, shapes, bytes = queue.hashes(q), {}, {}, {}, 0

local function weighed(view, size)
  bytes = bytes + size
  return view
end

local function take_groups()
  for _, name in ipairs(redis.call('ZRANGE', in_lane(q, lane, 'to-review'), 0, GROUPS_A_REVIEW - 1)) do
    if bytes > MOST_BYTES then break end
    groups[#groups + 1] = weighed(queue.view_group(q, name, shapes))
  end
  redis.call('SET', in_lane(q, lane, 'review-pause'), input.owner, 'PX', REVIEW_LEASE_MS)
end

-- Quick decisions stop where the other queue is next in line.
local other_queue, next_queue = line.LAST, nil
if lane == 'decide' then other_queue, next_queue = line.first_active(q) end
-- While the gate is open only to gangs, it is so to those that the rebuild found. They rank first: see lib/gangs.
if q == 'gangs' and lane == 'decide' and not gate_is_open() then other_queue, next_queue = string.rep('0', 20) .. line.LAST, nil end
-- They also stop where another worker's batch begins, or each of the two would have to commit before the other.
local stop, first_rank = other_queue, nil
local limit = input.limit

local function take_from(tenant, most)
  local entries, ids, taken, leases = queue.line(q, lane, tenant), {}, {}, {}
  for index, entry in ipairs(redis.call('ZRANGE', entries, 0, most - 1)) do ids[index] = queue.id_of(entry) end
  stored.items.read_ahead(ids)
  stored.backoff.read_ahead(ids)
  local has_short_bodies = q == 'pods' or q == 'events' -- others are read one by one, up to MOST_BYTES
  if has_short_bodies then
    stored.bodies.read_ahead(ids)
    stored.notes.read_ahead(ids)
  end
  local lease_end = whole(now + input.lease_ms)
  for index, id in ipairs(ids) do
    local item = queue.get(q, id)
    -- Work that outlived its lease goes in smaller batches, or it might do so every time.
    if item.lapses then limit = math.min(limit, math.ceil(input.limit / 4 ^ math.min(item.lapses, 8))) end
    if bytes > MOST_BYTES then limit = #items end
    if #items >= limit or stop ~= line.LAST and queue.rank(item) > stop then break end
    if lane == 'decide' and not first_rank then
      first_rank = queue.rank(item)
      local next_batch = line.first_taken(nil, first_rank)
      if next_batch < stop then stop = next_batch end
    end
    item.owner = input.owner
    queue.save(q, id, item)
    items[#items + 1] = weighed(queue.view(q, id, item, shapes))
    taken[index], leases[2 * index - 1], leases[2 * index] = id, lease_end, id
  end
  if #taken == 0 then return end
  call_with('ZADD', at(q, 'taken'), leases)
  call_with('ZREM', in_lane(q, lane, 'active'), taken)
  redis.call('ZREMRANGEBYRANK', entries, 0, #taken - 1)
  if redis.call('EXISTS', entries) == 1 then
    redis.call('ZADD', in_lane(q, lane, 'tenants'), queue.TURN_TIME, tenant)
  else
    redis.call('ZREM', in_lane(q, lane, 'tenants'), tenant)
  end
end

local function take_items()
  local busy, wanted = input.busy or {}, input.tenants or limit
  for _ in pairs(busy) do wanted = wanted + 1 end
  for _, tenant in ipairs(redis.call('ZRANGE', in_lane(q, lane, 'tenants'), 0, wanted - 1)) do
    local most = math.min((input.share or limit) - (busy[tenant] or 0), limit - #items)
    if most > 0 then take_from(tenant, most) end
  end
end

local result = { now = now, items = items, groups = groups, shapes = shapes, more = false }
redis.call('HDEL', root .. 'bells', queue.bell(q, lane))
queue.note_progress(lane)
if lane == 'decide' then redis.call('HSET', root .. 'progress', 'taken:' .. q, whole(now)) end
if not gate_is_open(q) then return result end

if input.review and queue.review_is_due(q, lane) then
  take_groups()
  return result
end
if queue.has_work(q, lane, input.deferral)
  and redis.call('SET', root .. 'taken-by:' .. input.owner, '', 'NX', 'PX', REPEAT_MS) then
  take_items()
  if #items > 0 and q == 'pods' and lane == 'write' then note_bindings() end
  result.more = (#items > 0 or other_queue == line.LAST) and queue.has_work(q, lane, input.deferral)
  -- A caller that a tenant's share held back comes again by itself, as its writes end.
  if result.more and (#items >= limit or not input.share) then ring(queue.bell(q, lane)) end
end
if lane == 'decide' then
  local taken = line.first_taken()
  result.is_behind = taken < (first_rank or line.LAST) or #items == 0 and other_queue ~= line.LAST
  result.has_room_to_offer = line.has_room_to_offer()
  if first_rank then redis.call('HSET', root .. 'deciding', input.owner, first_rank .. ' ' .. whole(now)) end
  if next_queue then ring(next_queue) end
end
return result
