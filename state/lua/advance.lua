-- Goes on with the bookings' transitions, for one script's budget. Each gets its turn.
-- Out: more (another call would find work), restoring (the gate waits for it).
-- Keys: restoring, transitions.
--include admission
--include transitions

local line = root .. 'transitions:line'
local MOST_BOOKINGS = 200

-- Writing slots moves the marks, and would cost the worker that has the turn its commit.
if admission.turn_is_anothers('') then return { more = false, restoring = false } end

local uids = redis.call('ZRANGE', line, 0, MOST_BOOKINGS - 1)
for _, uid in ipairs(uids) do
  if not bookings.has_budget() then break end
  redis.call('ZADD', line, whole(now), uid) -- first, so that one that fails holds up no other
  transitions.advance(uid, transitions.get(uid))
end
return {
  more = (#uids == MOST_BOOKINGS or not bookings.has_budget()) and redis.call('EXISTS', line) == 1,
  restoring = redis.call('EXISTS', root .. 'restoring') == 1,
}
