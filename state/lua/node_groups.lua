-- Keeps the latest reading of the node groups, or forgets every reading that has begun by now.
-- In: read_at (ms) with the reading as the attachment, or outdated.
-- Keys: node-groups.

local key = root .. 'node-groups'
if input.outdated then
  redis.call('HSET', key, 'text', '', 'at', whole(now))
elseif input.read_at >= number_at('node-groups', 'at') then
  redis.call('HSET', key, 'text', attachment, 'at', whole(input.read_at))
end
