-- Preemptors' nominations. Each change queues the writes that follow from it, so none is lost with a worker.
--include seats

local preemption = {}
local NOMINATION_MS = 300000 -- the pod renews it while it waits: see RENEWAL_SECONDS

local function put(id, hold, pod)
  hold.expires = now + NOMINATION_MS
  holds.put('nominated/' .. id, hold, pod)
end

local function follow_up(id, pod)
  queue.offer('preemptions', { id = id, body = pod, tenant = (queue.get('pods', id) or {}).tenant, digest = whole(log.position()) })
end

-- A victim that is only room kept for a replacement goes at once.
local function take_kept_room(nomination)
  for _, victim in ipairs(cjson.decode(nomination.takes).victims) do
    local uid, name = slots.parts(victim)
    if uid then seats.give_up(uid, name) end
  end
end

-- change: id, pod, hold (none clears the nomination), displaced = [{ id, pod }], is_new.
function preemption.apply(change)
  for _, loser in ipairs(change.displaced) do
    holds.drop('nominated/' .. loser.id)
    queue.wake('pods', loser.id)
    follow_up(loser.id, loser.pod)
  end
  if change.hold then put(change.id, change.hold, change.pod) else holds.drop('nominated/' .. change.id) end
  if change.hold then take_kept_room(change.hold) end
  follow_up(change.id, change.pod)
  if change.is_new then count('preemptions') end
end

-- A pod that was deleted or has another owner gets no nomination, and so no victims.
function preemption.renominate(owner, change)
  if queue.owned('pods', change.id, owner) then preemption.apply(change) end
end

-- A marked member is looked after until it is deleted, even if its preemptor's nomination ends first.
function preemption.see_doomed(change)
  queue.offer('preemptions', { id = change.key, body = change.body, tenant = change.tenant, digest = 'doomed' })
end

-- Before the gate opens, a pod's `nominatedNodeName` is what a lost ledger had promised it.
function preemption.see_waiting(change)
  if change.terminating then
    holds.drop('nominated/' .. change.key)
  elseif change.nomination and not gate_is_open() then
    put(change.key, change.nomination, change.body)
  end
end
