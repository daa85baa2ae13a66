-- Removes the notes of allocations whose outcome the claims in the ledger now show.
-- In: keys.
--include queue

for _, key in ipairs(input.keys) do log.put_object('allocations-in-flight', key, nil) end
