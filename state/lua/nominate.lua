-- Puts and drops nominations. Putting one again renews it.
-- In:  owner, put = [{ id, hold, pod }], lifetime_ms, dropped (ids), and optionally queue and item.
-- Out: result = done | disowned (the owner no longer has that item) | wait (another's commit has the turn).
--include admission

if input.item and not queue.owned(input.queue, input.item, input.owner) then
  return { result = 'disowned' }
end
if #input.put > 0 and admission.turn_is_anothers(input.owner) then return { result = 'wait' } end

for _, id in ipairs(input.dropped) do holds.drop(id) end
for _, each in ipairs(input.put) do
  each.hold.expires = now + input.lifetime_ms
  holds.put(each.id, each.hold, each.pod)
end
return { result = 'done' }
