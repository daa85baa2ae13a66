-- What an optimistic commit rechecks before it adds holds that were chosen on a snapshot at `position`.
-- Keys: marks, objects, rooms, stream, turn, used.
--include holds

local admission = {}
local rooms = hash('rooms')

admission.read_ahead = rooms.read_ahead

function admission.turn_is_anothers(owner)
  local holder = redis.call('GET', root .. 'turn')
  return holder and holder ~= owner
end

function admission.end_turn(owner)
  if redis.call('GET', root .. 'turn') ~= owner then return end
  redis.call('DEL', root .. 'turn')
  if redis.call('XLEN', root .. 'stream:pods') > 0 then ring('ingest:pods') end
end

-- Whether no choice can stand. A coupled one falls with any placement, the others with a repelling one.
function admission.is_outdated(owner, position, coupled, q)
  return not gate_is_open(q)
    or admission.turn_is_anothers(owner)
    or number_at('marks', coupled and 'placed' or 'repelled') > position
end

-- Notes a commit whose choices rested on a coupled rule: ports, affinity, volumes and so on.
function admission.mark_coupled(position)
  redis.call('HSET', root .. 'marks', 'coupled', whole(position or log.position()))
end

function admission.any_coupled_since(position)
  return number_at('marks', 'coupled') > position
end

local CLASS_PREFIX = 'deviceclass.resource.kubernetes.io/'
local served

-- Whether a DeviceClass serves the resource on nodes that lack it. There it is no sum, and its pods are coupled.
local function is_served_by_devices(resource)
  if not served then
    served = {}
    local classes = redis.call('HGETALL', root .. 'objects:deviceclasses')
    for at = 1, #classes, 2 do
      served[CLASS_PREFIX .. classes[at]] = true
      served[cjson.decode(classes[at + 1]).extended_resource or ''] = true
    end
  end
  return served[resource]
end

-- Whether the node is as the snapshot had it, and has room for `wanted` beside its totals.
function admission.has_room(node, wanted, position)
  local room = rooms.json(node)
  if not room or room.at > position then return false end
  local resources = {}
  for resource in pairs(wanted) do resources[#resources + 1] = resource end
  local used = #resources > 0 and redis.call('HMGET', root .. 'used:' .. node, unpack(resources))
  for index, resource in ipairs(resources) do
    local total = tonumber(room.allocatable[resource] or 0)
    local is_short = tonumber(used[index] or 0) + tonumber(wanted[resource]) > total
    if is_short and (total > 0 or not is_served_by_devices(resource)) then return false end
  end
  return true
end
