-- Tells a worker who else is in the line. Its one write forgets the batches of workers that have fallen silent.
-- In:  owner.
-- Out: active, taken (the first ranks of each), missed (the log position at which a group was last parked
--      although a cure had come since its refusal).
-- Keys: marks.
--include line

return { active = line.first_active(), taken = line.first_taken(input.owner), missed = number_at('marks', 'missed') }
