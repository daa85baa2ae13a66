-- Gives the live epoch, and starts a new one if this Redis may have lost holds. It runs without the prelude.
-- In:  ARGV = prefix, a fresh id, the caller's schema version, the id of an epoch to end (or '').
-- Out: { id, schema }.

local key, schema = ARGV[1] .. ':epoch', tonumber(ARGV[3])
local live = redis.call('HMGET', key, 'id', 'server', 'schema')
local info = redis.pcall('INFO', 'server')
local server = type(info) == 'string' and string.match(info, 'run_id:(%x+)') or 'unknown'
local stored = tonumber(live[3] or 0)

if live[1] and live[1] ~= ARGV[4] and live[2] == server and stored >= schema then
  return { live[1], stored }
end

schema = math.max(schema, stored)
redis.call('HSET', key, 'id', ARGV[2], 'server', server, 'schema', schema)
if live[1] then redis.call('SADD', ARGV[1] .. ':retired', live[1]) end
return { ARGV[2], schema }
