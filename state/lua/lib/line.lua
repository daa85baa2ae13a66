-- The one line in which pods, requests, gangs and VM growth get room: by priority, then age. See tasks/line.py.
-- A rank is digits that sort in that order.
-- Keys: cures, deciding, marks, progress, waiter-ranks, waiters-for, woken.
--include queue

local line = { QUEUES = { 'pods', 'requests', 'gangs' }, LAST = 'z' } -- see berth/model/waiter.py

-- A worker that is silent for this long, or a queue that nobody takes from, no longer holds up those behind it.
line.SILENCE_MS = 3000

local function first_rank(key)
  local first = redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')
  return first[1] and queue.rank({ entry = first[1], score = first[2] }) or line.LAST
end

-- Of the items that wait for a quick decision, in all queues or all but one. Also gives that item's queue.
function line.first_active(except)
  local first, its_queue = line.LAST, nil
  for _, q in ipairs(line.QUEUES) do
    local since = q ~= except and queue.waiting_since(q, 'decide')
    if since and now - math.max(since, number_at('progress', 'taken:' .. q), gate_opened_at()) < line.SILENCE_MS then
      local rank = first_rank(queue.line(q, 'decide', ''))
      if rank < first then first, its_queue = rank, q end
    end
  end
  return first, its_queue
end

-- Of the batches that others are deciding, or of those that begin behind the rank `after`.
function line.first_taken(owner, after)
  local first, flat = line.LAST, redis.call('HGETALL', root .. 'deciding')
  for index = 1, #flat, 2 do
    local rank, since = string.match(flat[index + 1], '(%d+) (%d+)')
    if now - tonumber(since) >= line.SILENCE_MS then
      redis.call('HDEL', root .. 'deciding', flat[index])
    elseif flat[index] ~= owner and rank < first and rank > (after or '') then
      first = rank
    end
  end
  return first
end

-- Whether a cure has come that some parked group waits for, and that no worker has yet offered to them all.
function line.has_room_to_offer(cures)
  local offered = number_at('marks', 'offered')
  for _, cure in ipairs(cures or queue.INDEXED_CURES) do
    if number_at('cures', cure) > offered and number_at('waiters-for', cure) > 0 then return true end
  end
  return false
end

-- Whether a VM may grow now. It waits for higher priorities, and for older waiters to be offered freed room.
-- It does not wait for newcomers of its own priority: its agent cannot, and a burst of them may be long.
function line.lets_grow(priority, since)
  local rank = string.format('%010.0f%010.0f', 2 ^ 31 - priority, math.floor(since / 1000)) .. line.LAST
  local higher = string.sub(rank, 1, 10)
  if line.first_active() < higher or line.first_taken() < higher then return false end
  local last_move = math.max(number_at('progress', 'decide'), number_at('progress', 'cured'), gate_opened_at())
  if now - last_move >= line.SILENCE_MS then return true end
  if (redis.call('ZRANGE', root .. 'woken', 0, 0)[1] or line.LAST) < rank then return false end
  -- Placements free no room, and during a burst some are always yet to be offered.
  if not line.has_room_to_offer({ 'released', 'nodes' }) then return true end
  return (redis.call('ZRANGE', root .. 'waiter-ranks', 0, 0)[1] or line.LAST) >= rank
end
