-- Extends the leases of items that a live process is still working on.
-- In: lease_ms, batches = [{ queue, lane, owner, ids }].
-- Keys: queue.
--include queue

for _, batch in ipairs(input.batches) do
  queue.read_ahead(batch.queue, batch.ids)
  for _, id in ipairs(batch.ids) do
    if queue.owned(batch.queue, id, batch.owner) then
      redis.call('ZADD', at(batch.queue, 'taken'), whole(now + input.lease_ms), id)
    end
  end
  -- A quick decision that needs its lease renewed is stuck.
  if batch.lane ~= 'decide' then queue.note_progress(batch.lane) end
end
