-- Room for a gang's replacements: kept slots (see lib/seats) of a booking whose uid is the gang's key.
-- The members' holds say all that seats would. So the booking begins with its first slot, and ends with its last.
-- Keys: tickets.
--include gangs
--include seats

local gang_slots = {}
local MOST_SETS = 8 -- members with claims of their own have a shape each

local function set_of(key, hold, shape)
  return {
    hold = { state = 'slot', amounts = hold.amounts, digest = hold.shape, shape = hold.shape, repels = hold.repels },
    shape = shape, job = hold.job,
    before = '["' .. slots.id(key, ''), after = '",""]', -- the pod's own line: see `Pod.encode_own`
  }
end

-- The number of the hold's set, which is added if need be. Past the limit, one of the same job will do.
local function set_for(key, hold, shape)
  local booking = slots.booking(key) or { queue = 'gangs', tickets = {}, sets = {}, weight = 1 }
  local nearest = 0
  for number, set in ipairs(booking.sets) do
    if set.hold.shape == hold.shape then return number - 1 end
    if set.job == hold.job then nearest = number - 1 end
  end
  if #booking.sets == MOST_SETS then return nearest end
  booking.sets[#booking.sets + 1] = set_of(key, hold, shape)
  slots.set_booking(key, booking)
  return #booking.sets - 1
end

-- Keeps the room of a member's hold, which is not in the ledger. `shape` is the text of its shape.
function gang_slots.keep(hold, shape)
  local slot = { set = set_for(hold.gang, hold, shape), node = hold.node, takes = hold.takes, amounts = hold.amounts }
  slot.kept = { since = now, job = hold.job or '', fate = 'failed' }
  seats.keep(hold.gang, 'k' .. whole(log.position()), slot)
  gangs.stir(hold.gang)
end

-- After any pod's hold, or none, was dropped. `fate` is as for `seats.leave`.
function gang_slots.see_leave(old, shape, fate)
  if not (old and old.gang) then return end
  gangs.see_hold(old, nil)
  local is_kept_by_request = old.ticket and redis.call('EXISTS', root .. 'tickets:' .. old.ticket) == 1
  if not (fate or is_kept_by_request) then gang_slots.keep(old, shape) end
end
