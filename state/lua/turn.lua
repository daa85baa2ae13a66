-- Takes the turn: until the owner commits or it expires, nothing else is placed and pod events wait.
-- In:  owner, lease_ms (0 gives the turn up).
-- Out: granted.
-- Keys: turn.
--include admission

if admission.turn_is_anothers(input.owner) then return { granted = false } end
if input.lease_ms > 0 then
  redis.call('SET', root .. 'turn', input.owner, 'PX', whole(input.lease_ms))
else
  admission.end_turn(input.owner)
end
return { granted = true }
