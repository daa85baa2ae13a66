-- Keeps, for the metrics, why each of an owner's gangs waits.
-- In: owner, waits = [[key, [state, since] or false]], counts = { name: increase }.
--include queue

for _, each in ipairs(input.waits) do
  local item = queue.owned('gangs', each[1], input.owner)
  if item then
    item.wait = each[2] or nil
    queue.save('gangs', each[1], item)
  end
end
for name, by in pairs(input.counts) do count(name, by) end
