-- Starts every script: refuses a stale epoch, and gives the input, the time and key names.
-- The script itself is the function that `run` is given, and the table that it returns is the reply.
-- Amounts travel as strings and bodies as opaque text, because cjson keeps only 14 digits.
-- A header lists the keys that its own file names, by their first part. docs/architecture.md describes them.
-- Keys: :epoch, bells, counts, gate, progress, restoring, resuming, rivals.

if redis.call('HGET', ARGV[1] .. ':epoch', 'id') ~= ARGV[2] then
  return redis.error_reply('STALE_EPOCH')
end

-- What the script has cost so far: one for each command, and for each kilobyte that it read in bulk.
-- Redis's clock may stand still in a script, so this is how one that can stop early knows when to.
local effort, call = 0, redis.call

local FIELDS_AT_ONCE = 2000 -- `unpack` fails near 8,000; even, so that no pair is split
local has_written = false -- a full Redis refuses a script at its first write or never, so that one is never put off
local put_off = {} -- by key: the arguments of one command

local function write_put_off(key)
  local arguments = put_off[key]
  put_off[key] = nil
  call(arguments.command, key, unpack(arguments))
end

local redis = setmetatable({
  call = function(command, key, ...)
    effort = effort + 1
    if put_off[key] then write_put_off(key) end
    return call(command, key, ...)
  end,
}, { __index = redis })

-- For a write that takes any number of members, or of pairs. A run of them on one key becomes one command, which is
-- sent before any other whose first key that is.
local function call_later(command, key, first, second)
  local arguments = put_off[key]
  if not (arguments and arguments.command == command and #arguments < FIELDS_AT_ONCE) then
    if arguments then write_put_off(key) end
    arguments = { command = command }
    put_off[key] = arguments
  end
  local length = #arguments
  arguments[length + 1], arguments[length + 2], effort = first, second, effort + 1
  if not has_written then write_put_off(key) end
  has_written = true
end

local function has_run_long()
  return effort > 8000
end

local function message_of(failure)
  return type(failure) == 'table' and failure.err or tostring(failure)
end

local input, attachment = cjson.decode(ARGV[3]), ARGV[4]
local root = ARGV[1] .. ':' .. ARGV[2] .. ':'
local clock = call('TIME')
local now = tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)

local function whole(number)
  return string.format('%.0f', number)
end

local function number_at(key, field)
  return tonumber(redis.call('HGET', root .. key, field) or 0)
end

local function json_at(key, field)
  local text = redis.call('HGET', root .. key, field)
  return text and cjson.decode(text) or nil
end

-- Counts are written with the reply, so a batch costs one command for each name.
local counted = {}

local function count(name, by)
  if by ~= 0 then counted[name] = (counted[name] or 0) + (by or 1) end
end

-- It is shut until the first lists are applied and their bookings restored, and while another scheduler runs under our name.
-- It opens for the queue of gangs first, so that those that were partly bound get the rest of their room.
local function gate_is_open(q)
  if redis.call('EXISTS', root .. 'gate') == 0 then return false end
  if q == 'gangs' then return redis.call('EXISTS', root .. 'rivals', root .. 'restoring') == 0 end
  return redis.call('EXISTS', root .. 'rivals', root .. 'restoring', root .. 'resuming') == 0
end

-- Nobody could take from the queues before this time, so it does not count as their silence.
local function gate_opened_at()
  if not gate_is_open() then return now end
  return math.max(tonumber(redis.call('GET', root .. 'gate')), number_at('progress', 'shut'))
end

-- A bell that is already ringing is not rung again, unless it has gone unanswered for this long.
local UNANSWERED_MS = 2000
local bells, rung = {}, {}

local function ring(bell)
  if rung[bell] then return end
  rung[bell] = true
  if now - number_at('bells', bell) > UNANSWERED_MS then
    redis.call('HSET', root .. 'bells', bell, whole(now))
    bells[#bells + 1] = bell
  end
end

local last_steps = {}

local function at_end(step)
  table.insert(last_steps, 1, step)
end

-- Redis undoes nothing when a script fails. So what was put off is written even then, to match what was not.
local function run(script)
  local has_worked, result = pcall(script)
  for _, step in ipairs(last_steps) do step() end
  for key in pairs(put_off) do write_put_off(key) end
  if not has_worked then return redis.error_reply(message_of(result)) end
  for name, by in pairs(counted) do redis.call('HINCRBY', root .. 'counts', name, whole(by)) end
  result = result or {}
  result.bells = bells
  return cjson.encode(result)
end
