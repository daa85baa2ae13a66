-- Reads all that a ruling on one runner needs. Changes nothing.
-- In:  name (namespace/name), and optionally uid.
-- Out: now, position, open, pod_cursor, vm_lists; if exactly one hold matches, id and hold;
--      and if its VM is known, account, vm and ceiling.
-- Keys: feed, marks, objects, runners-named.
--include accounts

local result = {
  now = now, position = log.position(),
  open = gate_is_open() and number_at('marks', 'may-write-until') > now,
  pod_cursor = number_at('feed:pods', 'step'), vm_lists = number_at('feed:virtualmachines', 'begun'),
}
local ids = redis.call('SMEMBERS', root .. 'runners-named:' .. input.name)
local id = input.uid or (#ids == 1 and ids[1])
local hold = id and holds.get(id)
if hold and hold.vm then
  result.id, result.hold, result.account = id, hold, runners.account_of(hold)
end
if result.account then
  result.vm = redis.call('HGET', root .. 'objects:virtualmachines', hold.vm)
  result.ceiling = accounts.ceiling(hold.vm, result.account)
end
return result
