-- The numbered change log that snapshots follow, and the cures that its changes offer to parked work.
--include queue

local log = {}
local LONGEST_LOG = 30000
local CHANGES_AN_ENTRY = 100 -- an entry's id is the position of its last change
local cures, unwritten, position = {}, {}, nil

function log.position()
  position = position or number_at('marks', 'position')
  return position
end

local function write_entry()
  if #unwritten == 0 then return end
  local oldest = whole(math.max(position - LONGEST_LOG, 0))
  redis.call('XADD', root .. 'log', 'MINID', oldest, whole(position), 'changes', table.concat(unwritten))
  redis.call('HSET', root .. 'marks', 'position', whole(position))
  unwritten = {}
end

-- A change is the whole new state of one thing, so applying it twice is harmless. Returns its position.
function log.append(what, key, state)
  local at = #unwritten
  -- Joined only once, since Lua hashes each string that it makes. JSON never has a bare record separator.
  unwritten[at + 1], unwritten[at + 2], unwritten[at + 3] = '\30' .. what .. '\n', key, '\n'
  unwritten[at + 4] = state or ''
  position = log.position() + 1
  if at + 4 >= 4 * CHANGES_AN_ENTRY then write_entry() end
  return position
end

-- The change that was appended last offers this cure.
function log.cure(cure)
  cures[cure] = log.position()
end

-- Stores an object's slim model, or with nil removes it. Returns the log position, or nil if nothing changed.
function log.put_object(kind, key, body)
  local objects = root .. 'objects:' .. kind
  if (redis.call('HGET', objects, key) or nil) == body then return nil end
  if body then redis.call('HSET', objects, key, body) else redis.call('HDEL', objects, key) end
  log.append(kind, key, body)
  log.cure(kind)
  return position
end

at_end(function()
  write_entry()
  for cure, offered_at in pairs(cures) do
    redis.call('HSET', root .. 'cures', cure, whole(offered_at))
    queue.offer_cure(cure)
  end
end)
