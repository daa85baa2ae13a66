-- Notes that a snapshot could not apply a change to an object. The object's next event clears the note.
-- In: kind, key, problem.
-- Keys: stamps, unreadable.

if redis.call('HEXISTS', root .. 'stamps:' .. input.kind, input.key) == 1 then
  redis.call('HSET', root .. 'unreadable', input.kind .. '/' .. input.key, input.problem)
end
