-- Reads in one go all that a batch of pods may have in the ledger.
--include holds

local function read_pods_ahead(ids)
  holds.read_ahead(ids)
  queue.read_ahead('pods', ids)
  queue.read_ahead('refusals', ids)
end
