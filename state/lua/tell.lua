-- Notes what an agent is about to be told.
-- In:  key, serial (of the account that the ruling rests on), runner (its UID), held, agent (opaque).
-- Out: done. False if the account has changed, so the answer may not be given.
-- Keys: guests.
--include accounts

local account = json_at('guests', input.key)
if not account or account.serial ~= input.serial then return { done = false } end
account.heard, account.held, account.agent = input.runner, input.held, input.agent
accounts.save(input.key, account)
return { done = true }
