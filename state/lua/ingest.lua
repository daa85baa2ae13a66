-- Applies one entry of a kind's stream and advances that kind's cursor, or changes nothing.
-- In:  kind, entry (its number), list (the stamp), changes, ends_list, kinds (how many open the gate), shadow,
--      scale_up (see lib/orders).
-- Out: result = applied | stale (another worker applied it) | wait (a commit has the turn).
--include admission
--include shadow
--include kinds/nodes
--include kinds/pods
--include kinds/requests
--include kinds/slices
--include kinds/vms
--include kinds/volumes

local kind = input.kind
local special = {
  nodes = ingest_node,
  persistentvolumeclaims = ingest_with_own_cure,
  persistentvolumes = ingest_with_own_cure,
  pods = ingest_pod,
  provisioningrequests = ingest_request,
  resourceslices = ingest_slice,
  virtualmachinemigrations = ingest_migration,
  virtualmachines = ingest_vm,
}

if number_at('feed:' .. kind, 'cursor') ~= input.entry - 1 then return { result = 'stale' } end
if kind == 'pods' and admission.turn_is_anothers('') then return { result = 'wait' } end

if kind == 'pods' then read_pods_ahead(pluck(input.changes, 'key')) end
local stamps, stamp, unreadable = hash('stamps:' .. kind), whole(input.list), hash('unreadable')

for _, change in ipairs(input.changes) do
  stamps.set(change.key, (change.body or change.problem) and stamp)
  unreadable.set(kind .. '/' .. change.key, change.problem)
  -- An unreadable object of which nothing could be salvaged keeps its last good state.
  if change.body or not change.problem then
    if special[kind] then special[kind](change) else log.put_object(kind, change.key, change.body) end
    if input.shadow then shadow.see(kind, change) end
  end
end

if input.ends_list then
  log.put_object('unserved', kind, redis.call('HGET', root .. 'feed:' .. kind, 'version') == '' and '{}' or nil)
  redis.call('HSET', root .. 'lists', kind, stamp)
  log.append('list', kind, stamp)
  log.cure(kind)
  if redis.call('HLEN', root .. 'lists') >= input.kinds and redis.call('SETNX', root .. 'gate', whole(now)) == 1 then
    orders.resume()
    ring('pods')
    ring('requests')
    if input.shadow then ring('shadow') end
  end
end

redis.call('HSET', root .. 'feed:' .. kind, 'cursor', whole(input.entry))
redis.call('XTRIM', root .. 'stream:' .. kind, 'MINID', whole(input.entry + 1))
return { result = 'applied' }
