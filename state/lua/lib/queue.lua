-- A work queue. An item is active in one lane, taken by one owner, or resting: on a timer, parked, or both.
-- Alike items park as one group. A cure makes it due for review, and the review wakes as many as can be helped.
-- A group of pods or requests is also a *waiter* in the log, and then the workers look after the frequent cures.
-- Keys: binding-now, cures, cures-to-offer, marks, parked, parking-queues, progress, queue, waiter-ranks, waiters-for,
--       woken.
--include hashes
--include log

local queue = {}
local RANK_LENGTH = 28 -- an item's `entry` is its rank (age, arrival, order in this script), then its id
local REVIEWS_AT_ONCE = 2000
local MOST_REVIEWS = 8000 -- by one script, however many cures it offers
local arrivals, reviews_asked = 0, 0

-- The lane in which a queue's items begin, and in which its parked groups are reviewed. See state/queue.py.
local HOMES = { pods = 'decide', requests = 'decide', gangs = 'decide', migrations = 'search', shadow = 'search' }

-- The cures that hand out room. Of these only a node's change has a waiter reviewed, as it may alter its message.
queue.INDEXED_CURES = { 'released', 'placed', 'bound', 'nodes' }
local IS_INDEXED = { released = true, placed = true, bound = true, nodes = true }

function queue.home(q)
  return HOMES[q] or 'write'
end

function queue.bell(q, lane)
  return lane == queue.home(q) and q or q .. '.' .. lane
end

-- A table that fills itself. Lua hashes each string that it makes, so a key is quicker to look up than to join.
local function lazily(make)
  return setmetatable({}, {
    __index = function(made, name)
      made[name] = make(name)
      return made[name]
    end,
  })
end

local key_names = lazily(function(q)
  return lazily(function(part) return root .. 'queue:' .. q .. ':' .. part end)
end)

local function at(q, part)
  return key_names[q][part]
end

-- Each lane has `active` (ids, by when they became so), `tenants` (by when each was last served), and `to-review`.
local function in_lane(q, lane, part)
  return at(q, lane .. ':' .. part)
end

-- One tenant's active entries, by priority. Quick decisions keep one order for everybody.
function queue.line(q, lane, tenant)
  return in_lane(q, lane, 'line:' .. tenant)
end

local function tenant_of(item)
  return item.lane ~= 'decide' and item.tenant or ''
end

local BY_ID = { 'items', 'bodies', 'notes', 'backoff' }
local opened = lazily(function(q)
  return lazily(function(name) return hash('queue:' .. q .. ':' .. name) end)
end)

-- The queue's hashes. By id: `items`, their `bodies`, the `notes` that one lane leaves for the next, and
-- `backoff`. By key: the `shapes` that end many bodies alike, and how many `users` each has.
function queue.hashes(q)
  return opened[q]
end

function queue.read_ahead(q, ids)
  queue.hashes(q).items.read_ahead(ids)
end

function queue.get(q, id)
  return queue.hashes(q).items.json(id)
end

function queue.save(q, id, item)
  queue.hashes(q).items.set(id, cjson.encode(item))
end

function queue.owned(q, id, owner)
  local item = queue.get(q, id)
  return item and item.owner == owner and item or nil
end

function queue.id_of(entry)
  return string.sub(entry, RANK_LENGTH + 1)
end

-- Digits that sort as the line does. See berth/model/waiter.py.
function queue.rank(item)
  return string.format('%010.0f', tonumber(item.score) + 2 ^ 31) .. string.sub(item.entry, 1, RANK_LENGTH)
end

-- The item as workers get it, and its size in bytes. Its shape goes into `shapes`.
-- It is a list, which is quicker to write: see `_item` in state/queue.py.
function queue.view(q, id, item, shapes)
  local stored = queue.hashes(q)
  local body, note, shape = stored.bodies.get(id), stored.notes.get(id) or '', item.shape
  local bytes = #body + #note
  if shape then
    shapes[shape] = shapes[shape] or stored.shapes.get(shape)
    bytes = bytes + #shapes[shape]
  end
  local tokens, backoff = item.tokens or false, stored.backoff.json(id) or false
  return { item.entry, item.score, body, shape or false, item.tenant or '', note, tokens, backoff }, bytes
end

local function first_member(q, name)
  local entry = redis.call('ZRANGE', at(q, 'parked:' .. name), 0, 0)[1]
  if entry then return queue.id_of(entry), queue.get(q, queue.id_of(entry)) end
end

function queue.view_group(q, name, shapes)
  local id, item = first_member(q, name)
  if not id then return nil end
  local first, bytes = queue.view(q, id, item, shapes)
  local gist = json_at('queue:' .. q .. ':groups', name).gist
  return { name = name, gist = gist, size = redis.call('ZCARD', at(q, 'parked:' .. name)), first = first }, bytes
end

function queue.arrival_of(entry)
  return tonumber(string.sub(entry, 11, 23))
end

-- When the lane's oldest active item became active, or nil if it has none.
function queue.waiting_since(q, lane)
  return tonumber(redis.call('ZRANGE', in_lane(q, lane, 'active'), 0, 0, 'WITHSCORES')[2])
end

-- Puts the group's waiter into the log, or with `sign` -1 takes it out.
local function index_waiter(q, name, group, sign)
  if not (group and group.rank) then return end
  local key = q .. '/' .. name
  for _, cure in ipairs(group.cures) do
    if IS_INDEXED[cure] and redis.call('HINCRBY', root .. 'waiters-for', cure, sign) == 0 then
      redis.call('HDEL', root .. 'waiters-for', cure)
    end
  end
  if sign > 0 then
    redis.call('ZADD', root .. 'waiter-ranks', 0, group.rank .. key)
    log.put_object('waiters', key, group.rank .. '\n' .. whole(group.position) .. '\n' .. group.wants, true)
  else
    redis.call('ZREM', root .. 'waiter-ranks', group.rank .. key)
  end
end

-- Stores the group's record in place of `old`, or with nil removes it.
local function put_group(q, name, old, group)
  index_waiter(q, name, old, -1)
  index_waiter(q, name, group, 1)
  if old and old.rank and not (group and group.rank) then log.put_object('waiters', q .. '/' .. name, nil, true) end
  if group then
    redis.call('HSET', at(q, 'groups'), name, cjson.encode(group))
  else
    redis.call('HDEL', at(q, 'groups'), name)
  end
end

local function stop_awaiting(q, name, group)
  for _, cure in ipairs(group and group.cures or {}) do
    redis.call('SREM', at(q, 'awaiting:' .. cure), name)
  end
  redis.call('ZREM', in_lane(q, queue.home(q), 'to-review'), name)
  redis.call('ZREM', in_lane(q, 'search', 'to-review'), name)
end

local function forget_group(q, name)
  local group = json_at('queue:' .. q .. ':groups', name)
  stop_awaiting(q, name, group)
  put_group(q, name, group, nil)
end

-- Gives a waiter the rank of its first member. With `is_out` it leaves the line until it is parked again.
function queue.rerank(q, name, is_out)
  local old, group = json_at('queue:' .. q .. ':groups', name), json_at('queue:' .. q .. ':groups', name)
  if not (old and old.rank) then return end
  group.rank = not is_out and queue.rank(select(2, first_member(q, name))) or nil
  if group.rank ~= old.rank then put_group(q, name, old, group) end
end

function queue.ask_review(q, lane, names)
  local scored, time = {}, whole(now)
  for index, name in ipairs(names) do scored[2 * index - 1], scored[2 * index] = time, name end
  redis.call('ZADD', in_lane(q, lane, 'to-review'), 'NX', unpack(scored))
  if redis.call('EXISTS', in_lane(q, lane, 'review-pause')) == 0 then ring(queue.bell(q, lane)) end
end

function queue.review_is_due(q, lane)
  return redis.call('EXISTS', in_lane(q, lane, 'to-review')) == 1
    and redis.call('EXISTS', in_lane(q, lane, 'review-pause')) == 0
end

function queue.cured_since(cures, position)
  for _, cure in ipairs(cures) do
    if number_at('cures', cure) > position then return true end
  end
  return false
end

local function note_missed_cure(position)
  local marks = root .. 'marks'
  redis.call('HSET', marks, 'missed', whole(log.position()))
  redis.call('HSET', root .. 'progress', 'cured', whole(now))
  if position < number_at('marks', 'offered') then redis.call('HSET', marks, 'offered', whole(position)) end
  ring('pods')
end

-- Makes a group wait for `park.cures`. A member that joins adds its own to them, and a review replaces them.
-- park: cures, position, gist, and for a waiter `wants` (opaque).
function queue.await(q, name, park, is_review)
  local old = json_at('queue:' .. q .. ':groups', name)
  if is_review then stop_awaiting(q, name, old) end
  local kept = not is_review and old or nil
  local group = { cures = {}, gist = kept and kept.gist or park.gist, wants = park.wants, position = park.position }
  local seen, reviewed_on, indexed = {}, {}, {}
  for _, list in ipairs({ kept and kept.cures or {}, park.cures }) do
    for _, cure in ipairs(list) do
      if not seen[cure] then group.cures[#group.cures + 1] = cure end
      seen[cure] = true
    end
  end
  for _, cure in ipairs(park.cures) do
    if park.wants and IS_INDEXED[cure] then indexed[#indexed + 1] = cure end
    if not (park.wants and IS_INDEXED[cure]) or cure == 'nodes' then
      reviewed_on[#reviewed_on + 1] = cure
      redis.call('SADD', at(q, 'awaiting:' .. cure), name)
    end
  end
  group.rank = park.wants and queue.rank(select(2, first_member(q, name)))
  -- Alike members that join behind the first change nothing that a snapshot knows.
  local is_news = not (kept and kept.rank == group.rank and kept.wants == group.wants and #kept.cures == #group.cures)
  if is_news then
    -- If the earlier members want something else, they may have missed a cure that the newest has seen.
    if kept and kept.position and kept.wants ~= group.wants then reviewed_on = false end
    put_group(q, name, old, group)
    -- Every snapshot that has the cure has such a group already, and so reviews it by itself.
    local was_known = old and old.rank and old.wants == group.wants and old.rank <= group.rank
    if not was_known and queue.cured_since(indexed, park.position) then note_missed_cure(park.position) end
  end
  redis.call('SADD', root .. 'parking-queues', q)
  if not reviewed_on or queue.cured_since(reviewed_on, park.position) then queue.ask_review(q, queue.home(q), { name }) end
end

-- Asks for a review of the groups that wait for the cure. If they are very many, the ticker sees to the rest.
-- Gives whether this script may offer more.
function queue.offer_cure(cure)
  if IS_INDEXED[cure] and number_at('waiters-for', cure) > 0 then
    redis.call('HSET', root .. 'progress', 'cured', whole(now))
    ring('pods')
  end
  if reviews_asked >= MOST_REVIEWS then
    redis.call('SADD', root .. 'cures-to-offer', cure)
    return false
  end
  for _, q in ipairs(redis.call('SMEMBERS', root .. 'parking-queues')) do
    local names = redis.call('SPOP', at(q, 'awaiting:' .. cure), REVIEWS_AT_ONCE)
    if #names > 0 then queue.ask_review(q, queue.home(q), names) end
    if #names == REVIEWS_AT_ONCE then redis.call('SADD', root .. 'cures-to-offer', cure) end
    reviews_asked = reviews_asked + #names
  end
  return reviews_asked < MOST_REVIEWS
end

log.offer_cure = queue.offer_cure

local function leave_line(q, item)
  local tenant = tenant_of(item)
  local line = queue.line(q, item.lane, tenant)
  redis.call('ZREM', line, item.entry)
  if redis.call('EXISTS', line) == 0 then redis.call('ZREM', in_lane(q, item.lane, 'tenants'), tenant) end
end

-- Takes the item out of wherever it is. The caller puts it somewhere else, and saves it.
function queue.detach(q, id, item)
  if item.owner then
    call_later('ZREM', at(q, 'taken'), id)
  elseif redis.call('ZREM', in_lane(q, item.lane, 'active'), id) == 1 then
    leave_line(q, item)
  else
    redis.call('ZREM', at(q, 'timers'), id)
  end
  if item.group then
    redis.call('ZREM', at(q, 'parked:' .. item.group), item.entry)
    redis.call('HINCRBY', root .. 'parked', q, -1)
    if redis.call('EXISTS', at(q, 'parked:' .. item.group)) == 0 then forget_group(q, item.group) end
  end
  item.owner, item.group, item.changed, item.parked_meanwhile, item.gang = nil, nil, nil, nil, nil
end

local time = whole(now)
queue.TURN_TIME = string.format('%s%06d', clock[1], clock[2]) -- in microseconds, or two turns could tie

-- For an item that is nowhere.
function queue.enter(q, id, item)
  local lane, tenant = item.lane, tenant_of(item)
  local line = queue.line(q, lane, tenant)
  -- While entries wait to be added to its line, nothing has taken the tenant off the list.
  if not put_off[line] then redis.call('ZADD', in_lane(q, lane, 'tenants'), 'NX', queue.TURN_TIME, tenant) end
  call_later('ZADD', in_lane(q, lane, 'active'), time, id)
  call_later('ZADD', line, item.score, item.entry)
  queue.save(q, id, item)
  if not item.quiet then ring(queue.bell(q, lane)) end
end

function queue.activate(q, id, item)
  queue.detach(q, id, item)
  queue.enter(q, id, item)
end

-- Has the item looked at again: now, or once its present owner is done. One that another lane has handed on
-- finishes that step first.
function queue.wake(q, id, item)
  item = item or queue.get(q, id)
  if not item then return end
  local is_active = not item.owner and redis.call('ZSCORE', in_lane(q, item.lane, 'active'), id)
  if item.owner or is_active then
    item.changed = (item.owner or item.lane == 'write' and queue.home(q) ~= 'write') and true or nil
    queue.save(q, id, item)
  else
    queue.activate(q, id, item)
  end
end

-- An item that a review woke has a claim on freed room until it has been decided.
function queue.set_woken(item, is_woken)
  if is_woken then
    item.woken = queue.rank(item)
    redis.call('ZADD', root .. 'woken', 0, item.woken)
  elseif item.woken then
    redis.call('ZREM', root .. 'woken', item.woken)
    item.woken = nil
  end
end

local function count_shape(q, key, by, text)
  local stored = queue.hashes(q)
  count_user(stored.shapes, stored.users, key, by, text)
end

-- offer: id, body, digest, and optionally tenant (a namespace), priority, age, tokens, quiet (leave the ringing
-- to the ticker), and shape: a key for the body's lines after the first, which are then stored once.
-- A known item gets the new body, and is woken only if its digest differs. A new one is made active, unless
-- the caller gives another function than `queue.enter` for that.
function queue.offer(q, offer, enter)
  local item, body = queue.get(q, offer.id), offer.body
  local old_shape = item and item.shape
  if offer.shape then
    local cut = string.find(body, '\n', 1, true)
    if offer.shape ~= old_shape then count_shape(q, offer.shape, 1, string.sub(body, cut + 1)) end
    body = string.sub(body, 1, cut)
  end
  queue.hashes(q).bodies.set(offer.id, body)
  if old_shape and old_shape ~= offer.shape then count_shape(q, old_shape, -1) end
  if not item then
    arrivals = (arrivals + 1) % 100000
    enter = enter or queue.enter
    enter(q, offer.id, {
      entry = string.format('%010.0f%013.0f%05.0f', offer.age or 0, now, arrivals) .. offer.id,
      score = whole(0 - (offer.priority or 0)), lane = queue.home(q), tenant = offer.tenant,
      digest = offer.digest, tokens = offer.tokens, quiet = offer.quiet, shape = offer.shape,
    })
  elseif item.digest ~= offer.digest or old_shape ~= offer.shape then
    item.digest, item.tokens, item.shape, item.swept = offer.digest, offer.tokens, offer.shape, nil
    queue.wake(q, offer.id, item)
  end
end

-- Adds a new item that rests until `due`.
function queue.offer_at(q, offer, due)
  offer.quiet = true
  queue.offer(q, offer)
  local item = queue.get(q, offer.id)
  queue.detach(q, offer.id, item)
  item.quiet = nil
  queue.save(q, offer.id, item)
  redis.call('ZADD', at(q, 'timers'), whole(due), offer.id)
end

function queue.remove(q, id, item)
  item = item or queue.get(q, id)
  if not item then return end
  queue.detach(q, id, item)
  queue.set_woken(item, false)
  if item.shape then count_shape(q, item.shape, -1) end
  local stored = queue.hashes(q)
  for _, part in ipairs(BY_ID) do stored[part].set(id, nil) end
end

-- Whether an item may be taken now. A queue with `deferral` gives way to Bindings for that long.
function queue.has_work(q, lane, deferral)
  local since = queue.waiting_since(q, lane)
  if not since then return false end
  return now - since >= deferral or redis.call('EXISTS', root .. 'binding-now') == 0
end

-- Some process is at work in the lane. See status.lua.
function queue.note_progress(lane)
  redis.call('HSET', root .. 'progress', lane, time)
end

-- A worker sent a write that got no answer, or fell silent and may have. See leave.lua.
function queue.note_unknown_write()
  redis.call('HSET', root .. 'marks', 'unknown-write', time)
end
