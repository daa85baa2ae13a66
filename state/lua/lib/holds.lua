-- Holds. `put` and `drop` are the only code that touches a node's totals, so those equal the sum of its holds.
-- A hold is stored as its record (JSON), a newline, and its pod's own line (opaque). The record names the pod's
-- common shape, whose text is stored once for all holds, and goes into the log with the first of them.
-- Keys: expiries, holds, marks, shape-users, shapes, used.
--include amounts
--include hashes
--include queue

local holds = {}
local stored = hash('holds')
local shape_texts = {}

-- The hooks for holds whose size follows from another object. The file included at the end defines them.
--   price(hold)                     its amounts as of now
--   before_put(id, old, hold, pod)  may alter the hold, and put or drop others
--   on_change(id, old, hold)        for each real change, with nil for a hold that is new or gone
--   crowds_nominees(hold)           whether its resizing may leave too little for a nomination
local hooks = {}

-- Reads in one go all that a batch of pods may have in the ledger: holds, nominations and queue items.
function holds.read_ahead(ids)
  local nominations = {}
  for index, id in ipairs(ids) do nominations[index] = 'nominated/' .. id end
  stored.read_ahead(ids)
  stored.read_ahead(nominations)
  queue.read_ahead('pods', ids)
  queue.read_ahead('refusals', ids)
end

function holds.has(id)
  return stored.get(id) ~= nil
end

function holds.get(id)
  local text = stored.get(id)
  if not text then return nil end
  local cut = string.find(text, '\n', 1, true)
  return cjson.decode(string.sub(text, 1, cut - 1)), string.sub(text, cut + 1)
end

local function charge(hold, sign)
  if hold.state == 'nominated' then return end
  local used = root .. 'used:' .. hold.node
  for resource, value in pairs(hold.amounts) do
    if redis.call('HINCRBY', used, resource, sign .. value) == 0 then redis.call('HDEL', used, resource) end
  end
end

-- Redis and NumPy count to 2^63. Thousands of pods that were born on one node, each with an absurd request,
-- could pass that and stop ingest. So what would take a total past 2^62 is left out of the hold.
local function countable(node, wanted)
  for resource, value in pairs(wanted) do
    if #value > 12 and number_at('used:' .. node, resource) > 2 ^ 62 then
      local rest = amounts.larger(wanted, {})
      rest[resource] = nil
      return countable(node, rest)
    end
  end
  return wanted
end

local marks = {}

at_end(function()
  for name, position in pairs(marks) do redis.call('HSET', root .. 'marks', name, whole(position)) end
end)

local function same_record(a, b)
  return a.state == b.state and a.version == b.version and a.takes == b.takes and a.expires == b.expires
end

-- For `put`, which needs a shape's text unless some hold has that shape already.
function holds.know_shape(key, text)
  shape_texts[key] = text
end

local function count_shape(hold, by)
  return count_user(hash('shapes'), hash('shape-users'), hold.shape, by, shape_texts[hold.shape])
end

-- The pod is its own line, which the text of its shape may follow.
function holds.put(id, hold, pod)
  local cut = string.find(pod, '\n', 1, true)
  if cut then
    shape_texts[hold.shape] = shape_texts[hold.shape] or string.sub(pod, cut + 1)
    pod, effort = string.sub(pod, 1, cut - 1), effort + #pod / 1000
  end
  assert(shape_texts[hold.shape] or hash('shape-users').get(hold.shape), 'a hold has an unknown shape')
  local old, old_pod = holds.get(id)
  hooks.before_put(id, old, hold, pod)
  local moved = not old or old.node ~= hold.node or old.digest ~= hold.digest
    or (hold.state == 'nominated' and old.takes ~= hold.takes)
  local resized = not old or not amounts.equal(old.amounts, hold.amounts)
  if not moved and not resized and old_pod == pod and same_record(old, hold) then return end

  if moved or resized then hold.amounts = countable(hold.node, hold.amounts) end
  hold.since = old and old.since or now
  local text = cjson.encode(hold) .. '\n' .. pod
  effort = effort + 3 + #text / 1000
  hooks.on_change(id, old, hold)
  if hold.expires then redis.call('ZADD', root .. 'expiries', whole(hold.expires), id) end

  -- The old room goes last, so that an error on the way frees none.
  if moved or resized then charge(hold, '') end
  if old and (moved or resized) then charge(old, '-') end
  stored.set(id, text)
  if not old or old.shape ~= hold.shape then
    if count_shape(hold, 1) then text = text .. '\n' .. shape_texts[hold.shape] end
    if old then count_shape(old, -1) end
  end
  local position = log.append('hold', id, text)
  if moved or resized then
    log.cure('placed')
    if old then log.cure('released') end
  end
  if moved and hold.repels and hold.state == 'bound' then log.cure('repelled') end
  -- The two marks that optimistic commits check. A nomination is outside the totals, so it concerns them all.
  local nominated = hold.state == 'nominated'
  if moved or (resized and (nominated or hooks.crowds_nominees(hold))) then
    marks.placed = position
    if hold.repels or nominated then marks.repelled = position end
  end
end

-- Gives the hold that it dropped, if there was one, and for a gang's member the text of its shape.
function holds.drop(id)
  local hold = holds.get(id)
  if not hold then return end
  hooks.on_change(id, hold, nil)
  if hold.expires then redis.call('ZREM', root .. 'expiries', id) end
  charge(hold, '-')
  stored.set(id, nil)
  local shape = hold.gang and hash('shapes').get(hold.shape)
  count_shape(hold, -1)
  log.append('hold', id)
  log.cure('released')
  return hold, shape
end

--include runners
holds.price = hooks.price
