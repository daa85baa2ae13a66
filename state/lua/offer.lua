-- Adds items to a queue, wakes some and withdraws others.
-- In: queue, offers (see `queue.offer`), woken (ids), withdrawn (ids).
--include queue

for _, offer in ipairs(input.offers) do queue.offer(input.queue, offer) end
for _, id in ipairs(input.woken) do queue.wake(input.queue, id) end
for _, id in ipairs(input.withdrawn) do queue.remove(input.queue, id) end
