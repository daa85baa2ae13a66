-- change: key, and unless the VM is gone, body, account and broken (the account's fields that were unreadable).
-- A VM's state also comes from the replies to Berth's own calls, so an event may be older than the ledger.
-- Keys: guests.
--include accounts

local function look_for_moves(reason)
  queue.offer('migrations', { id = 'cluster', body = '', digest = reason })
end

local function ingest_vm(change)
  local key, account, old = change.key, change.account, json_at('guests', change.key)
  if old and account and old.uid ~= account.uid then old = nil end
  if old and account and tonumber(account.version) < tonumber(old.version) then return end
  if not log.put_object('virtualmachines', key, change.body) then return end
  if not account then return accounts.save(key, nil) end

  account.since = old and old.since or now
  if old then
    for _, field in ipairs(change.broken) do account[field] = old[field] or account[field] end
    if account.autoscaling then account.heard, account.held, account.agent = old.heard, old.held, old.agent end
    -- At any later version, a pending write has landed or never will.
    if account.version == old.version then
      account.pending = old.pending
    elseif old.pending then
      local item = queue.get('permits', key)
      if item and not item.owner then queue.remove('permits', key, item) end
    end
  end
  if account.problem and account.problem ~= (old or {}).problem then
    queue.offer('vm-problems', { id = key, body = change.body, digest = account.problem })
  end
  if account.movable and not (old or {}).movable then look_for_moves(account.uid .. account.version) end
  accounts.save(key, account)
end

local function ingest_migration(change)
  local position = log.put_object('virtualmachinemigrations', change.key, change.body)
  if position then look_for_moves(whole(position)) end
end
