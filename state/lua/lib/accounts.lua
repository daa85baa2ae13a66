-- VMs' accounts (see runners.lua): every change is numbered, and prices the VM's runners again.
-- Keys: guests, ignored, marks, nominees, rooms, runners, used.
--include slots

local accounts = {}

function accounts.save(key, account)
  if account then
    account.serial = redis.call('HINCRBY', root .. 'marks', 'account-serial', 1)
    redis.call('HSET', root .. 'guests', key, cjson.encode(account))
  else
    redis.call('HDEL', root .. 'guests', key)
  end
  for _, id in ipairs(redis.call('SMEMBERS', root .. 'runners:' .. key)) do
    local hold, pod = holds.get(id)
    local before = hold.amounts
    holds.put(id, hold, pod)
    -- A size that the guest has already needs no room, so it may have taken a booking's.
    if next(amounts.beyond(hold.amounts, before)) then slots.recheck(hold.node) end
  end
end

-- What the hold's node has left for it. Pods of ignored namespaces take nothing, and VMs of one priority
-- that all wait to grow do not keep room from each other.
local function room_beside(hold)
  local node, room = json_at('rooms', hold.node), {}
  for _, resource in ipairs(runners.RESOURCES) do
    room[resource] = tonumber(node and node.allocatable[resource] or 0) - number_at('used:' .. hold.node, resource)
  end
  local function add(other, sign)
    for resource in pairs(room) do room[resource] = room[resource] + sign * tonumber(other.amounts[resource] or 0) end
  end
  for _, id in ipairs(redis.call('SMEMBERS', root .. 'ignored:' .. hold.node)) do add(holds.get(id), 1) end
  for _, id in ipairs(redis.call('SMEMBERS', root .. 'nominees:' .. hold.node)) do
    local nominee = holds.get(id)
    if nominee.priority >= hold.runner.priority + (nominee.growth and 1 or 0) then add(nominee, -1) end
  end
  return room
end

-- The most that the VM's guest could be charged. A permit is charged on every node where the VM has a runner.
function accounts.ceiling(key, account)
  local ceiling = {}
  for _, id in ipairs(redis.call('SMEMBERS', root .. 'runners:' .. key)) do
    local hold = holds.get(id)
    if hold.runner.vm_uid == account.uid then
      for resource, room in pairs(room_beside(hold)) do
        local most = room + (hold.ignored and 0 or tonumber(hold.amounts[resource] or 0))
        ceiling[resource] = whole(math.min(most, tonumber(ceiling[resource] or most)))
      end
    end
  end
  return ceiling
end
