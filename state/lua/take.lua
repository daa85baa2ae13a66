-- Leases a queue's first items to one owner, once the gate is open. Stirred groups come first, if asked for.
-- In:  queue, owner, limit, lease_ms, patience, review.
-- Out: now, and items or groups. A group is given as its first member, with its name and gist.
--include queue

local q = input.queue
local GROUPS_A_REVIEW, REVIEW_LEASE_MS = 500, 1000
local REPEAT_MS = 15000 -- for so long, a repeat of this call takes no second batch
local stored = queue.hashes(q)

local function view(id, item)
  return { id = id, body = stored.bodies.get(id), tokens = item.tokens, backoff = stored.backoff.json(id) }
end

local items, groups = {}, {}
redis.call('HDEL', root .. 'bells', q)
if not gate_is_open() then return { now = now, items = items, groups = groups } end

if input.review and queue.review_is_due(q) then
  for _, name in ipairs(redis.call('ZRANGE', at(q, 'stirred'), 0, GROUPS_A_REVIEW - 1)) do
    local id = queue.id_of(redis.call('ZRANGE', at(q, 'parked:' .. name), 0, 0)[1])
    local gist = json_at('queue:' .. q .. ':groups', name).gist
    groups[#groups + 1] = { name = name, gist = gist, first = view(id, queue.get(q, id)) }
  end
  redis.call('SET', at(q, 'review-pause'), input.owner, 'PX', REVIEW_LEASE_MS)
elseif queue.has_work(q, input.patience) and redis.call('SET', root .. 'taken-by:' .. input.owner, '', 'NX', 'PX', REPEAT_MS) then
  local ids, leases, limit, lease_end = {}, {}, input.limit, whole(now + input.lease_ms)
  for index, entry in ipairs(redis.call('ZRANGE', at(q, 'active'), 0, limit - 1)) do ids[index] = queue.id_of(entry) end
  for _, part in pairs(stored) do part.read_ahead(ids) end
  for index, id in ipairs(ids) do
    local item = queue.get(q, id)
    -- Work that outlived its lease goes in smaller batches, or it might do so every time.
    if item.lapses then limit = math.min(limit, math.ceil(input.limit / 4 ^ math.min(item.lapses, 8))) end
    if #items >= limit then break end
    item.owner = input.owner
    queue.save(q, id, item)
    items[index], leases[2 * index - 1], leases[2 * index] = view(id, item), lease_end, id
  end
  call_with('ZADD', at(q, 'taken'), leases)
  redis.call('ZREMRANGEBYRANK', at(q, 'active'), 0, #items - 1)
  if queue.has_work(q, input.patience) then ring(q) end
end
return { now = now, items = items, groups = groups }
