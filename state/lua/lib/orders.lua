-- Reserves each node that comes while an order is open, in the step that adds it, so that no other pod gets there first.
-- `input.scale_up` = { hold, pod, lifetime_ms } is there only if there is a provider.
-- Keys: lists, orders, rooms, upkeep.
--include holds

local orders = {}

local function wake_provider()
  queue.offer('orders', { id = 'all', body = '', digest = '' })
  queue.wake('orders', 'all')
end

local function keep(node, allocatable)
  local hold = {}
  for field, value in pairs(input.scale_up.hold) do hold[field] = value end
  hold.node, hold.amounts, hold.expires = node, allocatable, now + input.scale_up.lifetime_ms
  holds.put('nominated/arrived/' .. node, hold, input.scale_up.pod)
end

-- change: as for a request, with `ordered` (when) while its order is open, and `upkeep`.
function orders.see_request(change)
  if not input.scale_up then return end
  local uid = change.key
  if change.ordered then
    redis.call('ZADD', root .. 'orders', whole(change.ordered), uid)
  else
    redis.call('ZREM', root .. 'orders', uid)
  end
  if (redis.call('HGET', root .. 'upkeep', uid) or nil) == change.upkeep then return end
  if change.upkeep then
    redis.call('HSET', root .. 'upkeep', uid, change.upkeep)
  else
    redis.call('HDEL', root .. 'upkeep', uid)
  end
  wake_provider()
end

-- For a node that has come, changed or gone.
function orders.see_node(change, is_new)
  if not input.scale_up then return end
  local node = change.key
  if not change.body then
    holds.drop('nominated/arrived/' .. node)
    holds.drop('nominated/leaving/' .. node)
  elseif holds.get('nominated/arrived/' .. node)
    or (is_new and redis.call('EXISTS', root .. 'orders') == 1 and redis.call('HLEN', root .. 'lists') >= input.kinds) then
    keep(node, change.allocatable)
    wake_provider()
  end
end

-- Before the gate opens: keeps the nodes that came while the ledger was lost, and looks for abandoned orders.
-- `walk` is as in ingest.lua. Gives whether it is done.
function orders.resume(walk)
  if not input.scale_up then return true end
  local since = tonumber(redis.call('ZRANGE', root .. 'orders', 0, 0, 'WITHSCORES')[2] or 0)
  local is_done = since == 0 or walk('rooms', function(node, text)
    local room = cjson.decode(text)
    if (room.created or 0) >= since and not holds.has('nominated/arrived/' .. node) then keep(node, room.allocatable) end
  end)
  if is_done then wake_provider() end
  return is_done
end
