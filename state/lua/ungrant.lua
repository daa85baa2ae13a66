-- Counts a send of a pending write that the API server refused. With none left that may land, its room is free.
-- In: key, version (that the write named).
-- Keys: guests.
--include accounts

local account = json_at('guests', input.key)
if account and account.pending and account.version == input.version then
  account.pending.sends = account.pending.sends - 1
  if account.pending.sends == 0 then account.pending = nil end
  accounts.save(input.key, account)
end
