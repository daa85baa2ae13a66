-- Announces a write that may take longer than usual to land, or with `ended` withdraws one. See state/fence.py.
-- In:  lifetime_ms, or ended (a serial).
-- Out: serial.
-- Keys: long-writes, marks.

if input.ended then
  redis.call('ZREM', root .. 'long-writes', whole(input.ended))
  return
end
local serial = redis.call('HINCRBY', root .. 'marks', 'long-write-announced', 1)
redis.call('ZADD', root .. 'long-writes', whole(now + input.lifetime_ms), whole(serial))
return { serial = serial }
