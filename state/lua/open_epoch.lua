-- Gives the live epoch, and starts a new one if this Redis may have lost holds. It runs without the prelude.
-- In:  ARGV = prefix, a fresh id, the caller's schema version, the id of an epoch to end (or '').
-- Out: { id, schema }.

local key, schema = ARGV[1] .. ':epoch', tonumber(ARGV[3])
local live = redis.call('HMGET', key, 'id', 'server', 'schema', 'promotion')

local function info(section, field)
  local text = redis.pcall('INFO', section)
  return type(text) == 'string' and string.match(text, field .. ':(%w+)') or 'unknown'
end

if info('replication', 'role') == 'slave' then return redis.error_reply('READONLY this is a replica') end

-- A primary that was demoted and promoted again keeps its run_id, but each promotion leaves a new
-- master_replid2. Redis also zeroes that when replicas come or go, which loses nothing.
local server, promotion = info('server', 'run_id'), info('replication', 'master_replid2')
local is_same = live[2] == server and (live[4] == promotion or not string.find(promotion, '[^0]'))
local stored = tonumber(live[3] or 0)

if live[1] and live[1] ~= ARGV[4] and is_same and stored >= schema then
  return { live[1], stored }
end

schema = math.max(schema, stored)
redis.call('HDEL', key, 'id') -- after a deletion even a full Redis lets a script write, and a new epoch makes room
redis.call('HSET', key, 'id', ARGV[2], 'server', server, 'schema', schema, 'promotion', promotion)
redis.call('SADD', ARGV[1] .. ':epochs', ARGV[2]) -- apart from `key`, which an operator may delete
return { ARGV[2], schema }
