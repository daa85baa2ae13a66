-- The numbered change log that snapshots follow, and the cures that its changes offer to parked work.
--include queue

local log = {}
local LONGEST_LOG = 30000
local cures = {}

-- An entry is the whole new state of one thing, so applying it twice is harmless. Returns its position.
function log.append(what, key, state)
  local position = redis.call('HINCRBY', root .. 'marks', 'position', 1)
  local entry = what .. '\n' .. key .. '\n' .. (state or '')
  redis.call('XADD', root .. 'log', 'MAXLEN', '~', LONGEST_LOG, whole(position) .. '-0', 'change', entry)
  return position
end

function log.cure(cure, position)
  cures[cure] = position
end

-- Stores an object's slim model, or with nil removes it. Returns the log position, or nil if nothing changed.
function log.put_object(kind, key, body)
  local objects = root .. 'objects:' .. kind
  if (redis.call('HGET', objects, key) or nil) == body then return nil end
  if body then redis.call('HSET', objects, key, body) else redis.call('HDEL', objects, key) end
  local position = log.append(kind, key, body)
  log.cure(kind, position)
  return position
end

before_reply[#before_reply + 1] = function()
  for cure, position in pairs(cures) do
    redis.call('HSET', root .. 'cures', cure, whole(position))
    queue.offer_cure(cure)
  end
end
