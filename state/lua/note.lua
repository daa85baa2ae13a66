-- Keeps what operators are shown.
-- In: counts = { name: increase }, troubles = { name: message, empty once it is over }.
-- Keys: troubles.

for name, by in pairs(input.counts) do count(name, by) end
for name, message in pairs(input.troubles) do
  if message == '' then
    redis.call('HDEL', root .. 'troubles', name)
  else
    redis.call('HSET', root .. 'troubles', name, message)
  end
end
