-- The hooks of lib/holds, which includes this: they price runner pods, and keep the indexes that grants read.
-- A VM's account, in `guests`, has its newest known state and two things that no event can lower:
--   pending: a permit whose write, at the account's version, may yet land;
--   held:    what the agent of the runner `heard` was last told.
-- Keys: guests, ignored, nominees, runners, runners-named.

local runners = {}
runners.RESOURCES = { 'cpu', 'memory' }
-- Any pod can name a VM as its owner, and each change to a VM prices all its runners again. A real one has
-- two at most. Those past this many are ordinary pods, of the size that the VM had when they were seen.
local MOST_RUNNERS = 32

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
    local times, rest = math.floor(value / factor), value % factor -- apart, or a double would round a large size
    local charged = math.min(times * 1000 + math.floor(rest * 1000 / factor), 2 ^ 50)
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
function hooks.price(hold)
  if not hold.vm then return hold.amounts end
  local account = runners.account_of(hold) or (not next(hold.runner.guest) and json_at('guests', hold.vm))
  local guest = account and account.use and overcommitted(guest_size(hold, account), account)
  return amounts.larger(hold.runner.requests, guest or hold.runner.guest)
end

local function queue_vm(hold, digest)
  queue.offer('permits', {
    id = hold.vm, body = hold.runner.name, digest = digest, priority = hold.runner.priority, tenant = namespace_in(hold.vm),
  })
end

-- A nomination for what the priced hold lacks of its agent's last request, or nil. Queues the VM for it.
local function unmet_growth(hold)
  local account = runners.account_of(hold)
  if not (account and account.requested and account.permit and account.unit) or account.problem
    or hold.runner.terminating or not may_grow(hold, account) then
    return nil
  end
  local lacking = amounts.beyond(overcommitted(account.requested, account), hold.amounts)
  if not next(lacking) then return nil end
  queue_vm(hold, hold.digest .. account.version)
  return {
    node = hold.node, state = 'nominated', amounts = lacking, digest = 'growth', shape = hold.shape, growth = true,
    priority = hold.runner.priority,
  }
end

function hooks.before_put(id, old, hold, pod)
  if not hold.vm then return end
  hold.amounts = hooks.price(hold)
  if not (old and old.vm == hold.vm) and redis.call('SCARD', root .. 'runners:' .. hold.vm) >= MOST_RUNNERS then
    hold.vm, hold.runner = nil, nil
    return
  end
  -- A write that was abandoned while the VM had no runner is still charged, and nobody is left to finish it.
  if not (old and old.state == hold.state) and (runners.account_of(hold) or {}).pending then queue_vm(hold, id .. hold.state) end
  local growth = unmet_growth(hold)
  if growth then holds.put(runners.growth_id(id), growth, pod) else holds.drop(runners.growth_id(id)) end
end

function hooks.crowds_nominees(hold)
  return hold.vm and redis.call('EXISTS', root .. 'nominees:' .. hold.node) == 1
end

local function index_hold(verb, id, hold)
  if hold.vm then
    redis.call(verb, root .. 'runners:' .. hold.vm, id)
    redis.call(verb, root .. 'runners-named:' .. hold.runner.name, id)
  elseif hold.state == 'nominated' then
    redis.call(verb, root .. 'nominees:' .. hold.node, id)
  end
  if hold.ignored then redis.call(verb, root .. 'ignored:' .. hold.node, id) end
end

function hooks.on_change(id, old, hold)
  if old then index_hold('SREM', id, old) end
  if hold then index_hold('SADD', id, hold) end
  if old and old.vm and not (hold and hold.vm) then holds.drop(runners.growth_id(id)) end
end
