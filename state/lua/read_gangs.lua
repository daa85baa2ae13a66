-- Reads the waiting pods of the first of the gangs. Changes nothing.
-- In:  keys, most (pods of one gang), cuts (whether a gang with more gives its first ones, and not none).
-- Out: gangs, one for each of the first keys: { stirred, members = [[body, shape's key]] }, and shapes (by key).
-- Keys: queue.
--include queue

local PODS_A_SCRIPT = 2000
local stored, views, shapes, total = queue.hashes('pods'), {}, {}, 0

local function members_of(key)
  local parked, ids, members = at('pods', 'parked:' .. key), {}, {}
  if not input.cuts and redis.call('ZCARD', parked) > input.most then return nil end
  for index, entry in ipairs(redis.call('ZRANGE', parked, 0, input.most - 1)) do ids[index] = queue.id_of(entry) end
  stored.items.read_ahead(ids)
  stored.bodies.read_ahead(ids)
  for index, id in ipairs(ids) do
    local shape = queue.get('pods', id).shape
    shapes[shape] = shapes[shape] or stored.shapes.get(shape)
    members[index] = { stored.bodies.get(id), shape }
  end
  total = total + #ids
  return members
end

for index, key in ipairs(input.keys) do
  views[index] = { stirred = (queue.get('gangs', key) or {}).stirred or 0, members = members_of(key) }
  if total >= PODS_A_SCRIPT then break end
end
return { gangs = views, shapes = shapes }
