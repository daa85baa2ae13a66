-- The numbered change log that snapshots follow, and the cures that its changes offer to parked work.
-- Keys: cures, log, marks, objects.

local log = {}
local LONGEST_LOG, HALF_THE_BYTES = 30000, 32e6
local CHANGES_AN_ENTRY, BYTES_AN_ENTRY = 100, 250e3 -- an entry's id is the position of its last change
local cures, unwritten, bytes, position = {}, {}, 0, nil

function log.position()
  position = position or number_at('marks', 'position')
  return position
end

local function write_entry()
  if #unwritten == 0 then return end
  local oldest = math.max(position - LONGEST_LOG, 0)
  -- Each time that half of the log's bytes have been written, what came before that half goes.
  if redis.call('HINCRBY', root .. 'marks', 'log-bytes', whole(bytes)) > HALF_THE_BYTES then
    oldest = math.max(oldest, number_at('marks', 'log-half'))
    redis.call('HSET', root .. 'marks', 'log-bytes', 0, 'log-half', whole(position))
  end
  redis.call('XADD', root .. 'log', 'MINID', whole(oldest), whole(position), 'changes', table.concat(unwritten))
  redis.call('HSET', root .. 'marks', 'position', whole(position))
  unwritten, bytes = {}, 0
end

-- A change is the whole new state of one thing, so applying it twice is harmless. Returns its position.
-- The key goes as JSON and the state is lines of JSON, which has no bare newline or record separator.
function log.append(what, key, state)
  local at, quoted = #unwritten, cjson.encode(key)
  -- Joined only once, since Lua hashes each string that it makes.
  unwritten[at + 1], unwritten[at + 2], unwritten[at + 3] = '\30' .. what .. '\n', quoted, '\n'
  unwritten[at + 4] = state or ''
  position, bytes = log.position() + 1, bytes + #quoted + #unwritten[at + 4]
  if at + 4 >= 4 * CHANGES_AN_ENTRY or bytes >= BYTES_AN_ENTRY then write_entry() end
  return position
end

-- The change that was appended last offers this cure.
function log.cure(cure)
  cures[cure] = log.position()
end

-- Stores an object's slim model, or with nil removes it. Returns the log position, or nil if nothing changed.
function log.put_object(kind, key, body, cures_nothing)
  local objects = root .. 'objects:' .. kind
  local old = redis.call('HGET', objects, key) or nil
  effort = effort + #(old or '') / 1000
  if old == body then return nil end
  if body then redis.call('HSET', objects, key, body) else redis.call('HDEL', objects, key) end
  log.append(kind, key, body)
  if not cures_nothing then log.cure(kind) end
  return position
end

at_end(function()
  write_entry()
  for cure, offered_at in pairs(cures) do
    redis.call('HSET', root .. 'cures', cure, whole(offered_at))
    log.offer_cure(cure) -- lib/queue sets it
  end
end)
