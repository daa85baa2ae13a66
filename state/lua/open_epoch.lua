-- Gives the live epoch, and starts a new one if this Redis may have lost holds. It runs without the prelude.
-- The caller says which server this is, since a managed Redis may not let a script call INFO.
-- In:  ARGV = prefix, a fresh id, the caller's schema version, the id of an epoch to end (or ''),
--      the server's run_id, its master_replid2.
-- Out: { id, schema }.
-- Keys: :epoch, :epochs.

local key, schema, server, promotion = ARGV[1] .. ':epoch', tonumber(ARGV[3]), ARGV[5], ARGV[6]
-- Schema 2 keeps its own idea of the server in the fields `server` and `promotion`. Sharing them with it would
-- have the two releases end each other's epochs during an upgrade, where scripts may not call INFO.
local live = redis.call('HMGET', key, 'id', 'run_id', 'schema', 'master_replid2')

-- A primary that was demoted and promoted again keeps its run_id, but each promotion leaves a new
-- master_replid2. Redis also zeroes that when replicas come or go, which loses nothing.
local is_same = live[2] == server and (live[4] == promotion or not string.find(promotion, '[^0]'))
local stored = tonumber(live[3] or 0)

if live[1] and live[1] ~= ARGV[4] and is_same and stored >= schema then
  return { live[1], stored }
end

local cause = 'ended'
if not live[1] then
  cause = redis.call('EXISTS', ARGV[1] .. ':epochs') == 1 and 'deleted' or 'empty'
elseif stored < schema then
  cause = 'upgrade'
elseif not is_same then
  cause = 'server'
end

schema = math.max(schema, stored)
redis.call('HDEL', key, 'id') -- after a deletion even a full Redis lets a script write, and a new epoch makes room
redis.call('HSET', key, 'id', ARGV[2], 'run_id', server, 'schema', schema, 'master_replid2', promotion, 'cause', cause)
redis.call('SADD', ARGV[1] .. ':epochs', ARGV[2]) -- apart from `key`, which an operator may delete
return { ARGV[2], schema }
