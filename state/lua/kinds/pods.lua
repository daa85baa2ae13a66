-- change: key, and unless the pod is gone, body, tenant, and either hold (it is bound) or offer (it is ours to place).
-- One that is gone may have a fate: see `seats.leave`.
-- With doomed, it is a gang's member that is marked as a victim.
-- With rival (its name), it is another scheduler that runs under one of our names, which shuts the gate.
-- With unbound (a slim model), it has no node yet, and a request or a gang counts it.
-- Keys: objects, rivals.
--include consumers
--include gang_slots
--include preemption
--include timings

local function withdraw(id)
  local item = queue.get('pods', id)
  gangs.see_change(item)
  if item then queue.remove('pods', id, item) end
  queue.remove('refusals', id)
  holds.drop('nominated/' .. id)
end

local function see_bound(id, hold, pod, tenant)
  local old = holds.get(id)
  if old and old.node == hold.node then hold.takes = old.takes end
  holds.put(id, hold, pod) -- first, so that the pod is charged even if the rest fails
  if not old or old.state ~= 'bound' then withdraw(id) end
  if old and old.node == hold.node and old.state == 'binding' then
    local event = 'scheduled\n' .. whole(now) .. '\n' .. string.match(pod, '^[^\n]*')
    queue.offer('events', { id = id .. '/Scheduled', body = event, digest = '', tenant = tenant, quiet = true })
    count('pods_bound')
    timings.observe('pod_binding', now - old.since)
    log.cure('bound')
  end
  consumers.bound(id, hold, old)
  gangs.see_hold(old, hold)
end

local any_unbound

local function see_unbound(change)
  if any_unbound == nil then any_unbound = redis.call('EXISTS', root .. 'objects:unbound-pods') == 1 end
  any_unbound = any_unbound or change.unbound ~= nil
  if any_unbound then log.put_object('unbound-pods', change.key, change.unbound) end
end

local any_rival

local function see_rival(change)
  if any_rival == nil then any_rival = redis.call('EXISTS', root .. 'rivals') == 1 end
  if change.rival then
    any_rival = true
    redis.call('HSET', root .. 'rivals', change.key, change.rival)
  elseif any_rival then
    redis.call('HDEL', root .. 'rivals', change.key)
  end
end

local function ingest_pod(change)
  see_unbound(change)
  see_rival(change)
  if not change.body then
    withdraw(change.key)
    local old, shape = holds.drop(change.key)
    consumers.left(change.key, old, change.fate)
    gang_slots.see_leave(old, shape, change.fate)
  elseif change.hold then
    see_bound(change.key, change.hold, change.body, change.tenant)
    if change.doomed then preemption.see_doomed(change) end
  elseif change.offer then
    -- With a hold and no item, the pod is bound and this event is older than its Binding.
    local item = queue.get('pods', change.key)
    if item or not holds.has(change.key) then
      if item and item.digest ~= change.offer.digest then gangs.see_change(item) end
      change.offer.id, change.offer.body, change.offer.tenant = change.key, change.body, change.tenant
      queue.offer('pods', change.offer, change.offer.gang and gangs.joining(change.offer.gang))
      if change.offer.later_gang and not item then gangs.see_consumer(change.offer.later_gang, change.key) end
      preemption.see_waiting(change)
    end
  end
end
