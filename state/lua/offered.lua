-- Notes that the room that was free at a log position has been offered to every parked group.
-- In: position.
-- Keys: marks.

if input.position >= number_at('marks', 'missed') and input.position > number_at('marks', 'offered') then
  redis.call('HSET', root .. 'marks', 'offered', whole(input.position))
end
