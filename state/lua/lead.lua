-- Renews a watcher's leases, and takes those that have run out. Each new holder gets a new term.
-- In:  owner, kinds, lease_ms (0 gives its leases up).
-- Out: leads = { kind: { term, wanted } }, which is empty until the epoch may list.
-- Keys: admitted, feed.

local leads = {}
if redis.call('EXISTS', root .. 'admitted') == 0 then return { leads = leads } end

for _, kind in ipairs(input.kinds) do
  local feed = root .. 'feed:' .. kind
  local state = redis.call('HMGET', feed, 'owner', 'until', 'term', 'wanted')
  local term = tonumber(state[3] or 0)
  if state[1] == input.owner or tonumber(state[2] or 0) <= now then
    if state[1] ~= input.owner then term = term + 1 end
    if tonumber(state[2] or 0) - now < input.lease_ms * 0.8 or input.lease_ms == 0 then
      redis.call('HSET', feed, 'owner', input.owner, 'until', whole(now + input.lease_ms), 'term', whole(term))
    end
    leads[kind] = { term = term, wanted = tonumber(state[4] or 0) }
  end
end
return { leads = leads }
