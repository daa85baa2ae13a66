-- Takes one part of a change that is too large for book.lua. The parts reserve its room, and queue the steps that
-- write its slots. The last one commits it. If a part fails, or the next does not come, the whole draft is undone.
-- In:  owner, position, since, coupled, keeps_turn, uid, revision, booking (all as for book.lua), repels,
--      id (of the draft), number (from 0), is_last, reserved (see lib/slots), vacated (names to check), steps.
-- Out: stands.
--include admission
--include transitions

local uid = input.uid
local transition = transitions.get(uid)
local draft = transition.draft and transition.draft.id == input.id and transition.draft

-- Between two parts others may have had the turn. A pod that rests on no coupled rule then takes only room,
-- which is checked below, unless the booking's pods repel it.
local function is_outdated()
  if not draft then return admission.is_outdated(input.owner, input.since, input.coupled) end
  return #input.reserved > 0 and (admission.is_outdated(input.owner, draft.position, input.repels)
    or (input.coupled and admission.any_coupled_since(draft.position)))
end

local function stands()
  if not draft and not (input.number == 0 and bookings.may_change(uid, input.revision)) then return false end
  if is_outdated() or not bookings.are_open(uid, input.vacated) then return false end
  admission.read_ahead(pluck(input.reserved, 'node'))
  for _, each in ipairs(input.reserved) do
    if next(each.amounts) and not admission.has_room(each.node, each.amounts, input.position) then return false end
  end
  return true
end

if draft and input.number <= draft.number then return { stands = true } end

local has_stood = stands()
if has_stood then
  transitions.draft(uid, transition, input)
  if input.coupled and #input.reserved > 0 then admission.mark_coupled(transition.draft and transition.draft.position) end
  if input.is_last and not queue.owned('requests', uid, input.owner) then queue.wake('requests', uid) end
else
  if draft then transitions.abandon(uid, transition) end
  count('commits_lost')
end
if not (has_stood and input.keeps_turn) then admission.end_turn(input.owner) end
return { stands = has_stood }
