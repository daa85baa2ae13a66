-- Leases a lane's first items to one owner, once the gate is open. Stirred groups come first, if asked for.
-- Tenants take turns: the one served longest ago comes first.
-- In:  queue, lane, owner, limit, lease_ms, deferral, review, and optionally: tenants (at most how many),
--      share (the most items that the caller may have of one tenant), busy = { tenant: how many it has }.
-- Out: now, shapes (by key), and items with `more` (others are left), or groups. A group is given as its
--      first member, with its name and gist.
--include queue

local q, lane = input.queue, input.lane
local GROUPS_A_REVIEW = 500
local REVIEW_LEASE_MS = lane == 'search' and 70000 or 1000
local REPEAT_MS = 15000 -- for so long, a repeat of this call takes no second batch
local MOST_BYTES = 2000000 -- a commit sends each pod's whole text back
local stored, items, groups, shapes, bytes = queue.hashes(q), {}, {}, {}, 0

local function view(id, item)
  local body, note = stored.bodies.get(id), stored.notes.get(id)
  if item.shape then shapes[item.shape] = stored.shapes.get(item.shape) end
  bytes = bytes + #body + #(note or '') + #(shapes[item.shape] or '')
  return {
    id = id, body = body, note = note, shape = item.shape, tenant = item.tenant, tokens = item.tokens,
    backoff = stored.backoff.json(id),
  }
end

local function take_groups()
  for _, name in ipairs(redis.call('ZRANGE', in_lane(q, lane, 'stirred'), 0, GROUPS_A_REVIEW - 1)) do
    if bytes > MOST_BYTES then break end
    local id = queue.id_of(redis.call('ZRANGE', at(q, 'parked:' .. name), 0, 0)[1])
    local gist = json_at('queue:' .. q .. ':groups', name).gist
    groups[#groups + 1] = { name = name, gist = gist, first = view(id, queue.get(q, id)) }
  end
  redis.call('SET', in_lane(q, lane, 'review-pause'), input.owner, 'PX', REVIEW_LEASE_MS)
end

local limit = input.limit

local function take_from(tenant, most)
  local line, ids, taken, leases = queue.line(q, lane, tenant), {}, {}, {}
  for index, entry in ipairs(redis.call('ZRANGE', line, 0, most - 1)) do ids[index] = queue.id_of(entry) end
  stored.items.read_ahead(ids)
  stored.backoff.read_ahead(ids)
  local lease_end = whole(now + input.lease_ms)
  for index, id in ipairs(ids) do
    local item = queue.get(q, id)
    -- Work that outlived its lease goes in smaller batches, or it might do so every time.
    if item.lapses then limit = math.min(limit, math.ceil(input.limit / 4 ^ math.min(item.lapses, 8))) end
    if bytes > MOST_BYTES then limit = #items end
    if #items >= limit then break end
    item.owner = input.owner
    queue.save(q, id, item)
    items[#items + 1], taken[index], leases[2 * index - 1], leases[2 * index] = view(id, item), id, lease_end, id
  end
  if #taken == 0 then return end
  call_with('ZADD', at(q, 'taken'), leases)
  call_with('ZREM', in_lane(q, lane, 'active'), taken)
  redis.call('ZREMRANGEBYRANK', line, 0, #taken - 1)
  if redis.call('EXISTS', line) == 1 then
    redis.call('ZADD', in_lane(q, lane, 'tenants'), whole(now), tenant)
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

local more = false
redis.call('HDEL', root .. 'bells', queue.bell(q, lane))
queue.note_progress(lane)
if not gate_is_open() then
  return { now = now, items = items, groups = groups, shapes = shapes, more = false }
elseif input.review and queue.review_is_due(q, lane) then
  take_groups()
elseif queue.has_work(q, lane, input.deferral)
  and redis.call('SET', root .. 'taken-by:' .. input.owner, '', 'NX', 'PX', REPEAT_MS) then
  take_items()
  more = queue.has_work(q, lane, input.deferral)
  -- A caller that a tenant's share held back comes again by itself, as its writes end.
  if more and (#items >= limit or not input.share) then ring(queue.bell(q, lane)) end
end
return { now = now, items = items, groups = groups, shapes = shapes, more = more }
