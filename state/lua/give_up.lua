-- Frees kept slots for which no replacement is due.
-- In: uid, names.
--include seats

for _, name in ipairs(input.names) do seats.give_up(input.uid, name) end
