-- Takes in a VM as the API server just gave it, ahead of its event. Only events add and remove VMs.
-- In: change (see kinds/vms.lua).
-- Keys: guests.
--include kinds/vms

local known = json_at('guests', input.change.key)
if known and known.uid == input.change.account.uid then ingest_vm(input.change) end
