-- Takes in a bound pod as the API server just gave it, ahead of its event.
-- In: change (see kinds/pods.lua), cursor (ingest's step in the pods' stream, from before the pod was read).
-- If the cursor has moved, the pod's end may have been applied meanwhile, so nothing changes.
-- Keys: feed, lists, stamps.
--include admission
--include kinds/pods

if number_at('feed:pods', 'step') == input.cursor and not admission.turn_is_anothers('') then
  -- Stamped, so that the next list sweeps it if the watch never tells of its end.
  redis.call('HSETNX', root .. 'stamps:pods', input.change.key, whole(number_at('lists', 'pods')))
  ingest_pod(input.change)
end
