-- Books a permit ahead of its write, or counts another send of the write that is pending.
-- In:  key, serial (of the account that the ruling rests on), name (the runner's), permit, needs, write,
--      recover_ms (when a worker is to finish the write, if its sender does not),
--      and owner, if the sender is a worker that has taken the VM from the queue.
-- Out: result = done | changed (rule again) | wait (another's commit has the turn, or others are ahead in line).
-- Keys: guests, runners.
--include accounts
--include admission
--include line

local key, account = input.key, json_at('guests', input.key)

local function is_next_in_line()
  for _, id in ipairs(redis.call('SMEMBERS', root .. 'runners:' .. key)) do
    local unmet = holds.get(runners.growth_id(id))
    if not line.lets_grow(holds.get(id).runner.priority, unmet and unmet.since or now) then return false end
  end
  return true
end

if not gate_is_open() or not account or account.serial ~= input.serial then return { result = 'changed' } end

if account.pending then
  account.pending.sends = account.pending.sends + 1
else
  if next(input.needs) and (admission.turn_is_anothers('') or not is_next_in_line()) then return { result = 'wait' } end
  local ceiling = accounts.ceiling(key, account)
  for resource, value in pairs(input.needs) do
    if tonumber(value) > tonumber(ceiling[resource] or 0) then return { result = 'changed' } end
  end
  account.pending = { permit = input.permit, write = input.write, sends = 1, due = now + input.recover_ms }
  local item = queue.get('permits', key)
  if item then
    -- Its owner sees its own write through. Waking it would cancel the backoff after a refusal.
    if not input.owner or item.owner ~= input.owner then queue.wake('permits', key, item) end
  else
    queue.offer_at('permits', { id = key, body = input.name, digest = '', tenant = namespace_in(key) }, account.pending.due)
  end
end
accounts.save(key, account)
return { result = 'done' }
