-- Prices the holds of runner pods, and keeps the indexes that grants read.
-- A VM's account, in `guests`, has its newest known state and two things that no event can lower:
--   pending: a permit whose write, at the account's version, may yet land;
--   held:    what the agent of the runner `heard` was last told.
--include amounts
--include queue

local runners = {}
runners.RESOURCES = { 'cpu', 'memory' }

local function namespace_in(key)
  return string.match(key, '^[^/]*')
end

function runners.growth_id(id)
  return 'nominated/growth/' .. id
end

-- Nil while the VM is missing, or another has its name.
function runners.account_of(hold)
  local account = json_at('guests', hold.vm)
  return account and account.uid == hold.runner.vm_uid and account or nil
end

local function overcommitted(size, account)
  local result = {}
  for resource, value in pairs(size) do
    local factor = tonumber((account.overcommit or {})[resource] or 1000)
    local charged = math.min(math.floor(tonumber(value) * 1000 / factor), 2 ^ 50)
    if charged > 0 then result[resource] = whole(charged) end
  end
  return result
end

local function may_grow(hold, account)
  return account.autoscaling and not (hold.foreign or hold.runner.role)
end

local function guest_size(hold, account)
  local size = amounts.larger(account.use, account.permit or {})
  if account.pending then size = amounts.larger(size, account.pending.permit) end
  if account.heard == hold.runner.uid then size = amounts.larger(size, account.held) end
  if hold.state == 'bound' and not account.permit and may_grow(hold, account) then
    size = amounts.larger(size, account.most or {}) -- the buffer
  end
  return size
end

-- The larger of the pod's own requests and its guest, which its own annotations size while the VM is missing.
function runners.price(hold)
  local account = runners.account_of(hold) or (not next(hold.runner.guest) and json_at('guests', hold.vm))
  local guest = account and account.use and overcommitted(guest_size(hold, account), account)
  return amounts.larger(hold.runner.requests, guest or hold.runner.guest)
end

-- A nomination for what the priced hold lacks of its agent's last request, or nil. Queues the VM for it.
function runners.unmet_growth(hold)
  local account = runners.account_of(hold)
  if not (account and account.requested and account.permit and account.unit) or account.problem
    or hold.runner.terminating or not may_grow(hold, account) then
    return nil
  end
  local lacking = amounts.beyond(overcommitted(account.requested, account), hold.amounts)
  if not next(lacking) then return nil end
  queue.offer('permits', {
    id = hold.vm, body = hold.runner.name, digest = hold.digest .. account.version, priority = hold.runner.priority,
    tenant = namespace_in(hold.vm),
  })
  return {
    node = hold.node, state = 'nominated', amounts = lacking, digest = 'growth', growth = true,
    priority = hold.runner.priority,
  }
end

-- Then its growth may leave too little for them, and a pod that was chosen meanwhile must be chosen again.
function runners.is_beside_nominees(hold)
  return hold.vm and redis.call('EXISTS', root .. 'nominees:' .. hold.node) == 1
end

-- Notes that a hold came (+1) or went (-1).
function runners.index(id, hold, sign)
  local verb = sign > 0 and 'SADD' or 'SREM'
  if hold.vm then
    redis.call(verb, root .. 'runners:' .. hold.vm, id)
    redis.call(verb, root .. 'runners-named:' .. hold.runner.name, id)
  elseif hold.state == 'nominated' then
    redis.call(verb, root .. 'nominees:' .. hold.node, id)
  end
  if hold.ignored then redis.call(verb, root .. 'ignored:' .. hold.node, id) end
end
