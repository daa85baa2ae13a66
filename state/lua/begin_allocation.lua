-- Notes that an allocation is about to be written. The note keeps its devices taken even if the hold goes
-- before the claim's event comes, and is queued so that it is removed once that event has been applied.
-- In:  hold (id), takes (as the hold must still have them), key, body, tenant.
-- Out: begun. False if the hold is gone, for then the devices may be another's.
--include holds

local hold = holds.get(input.hold)
if not (hold and hold.state == 'binding' and hold.takes == input.takes) then return { begun = false } end

local is_new = log.put_object('allocations-in-flight', input.key, input.body)
queue.offer('allocations', { id = input.key, body = input.body, digest = '', tenant = input.tenant })
if is_new then queue.wake('allocations', input.key) end -- its owner may have just ended the same note
return { begun = true }
