-- Records that the epoch holds its Leases, so that it may list, and may write until `until_ms`.
-- In: until_ms, counted from before the renewal was sent, and leases (their UIDs; those of the first call are kept).
--     covered: the serial of the last long write that the Leases, as written, allow for.
-- Keys: :epoch, admitted, marks.

-- Writes made under a Lease that this epoch lacks may still land: see propose.lua.
if now < tonumber(redis.call('HGET', ARGV[1] .. ':epoch', 'not-before') or 0) then return end

redis.call('SET', root .. 'admitted', table.concat(input.leases, ' '), 'NX')
if input.until_ms > number_at('marks', 'may-write-until') then
  redis.call('HSET', root .. 'marks', 'may-write-until', whole(input.until_ms))
end
if input.covered > number_at('marks', 'long-write-covered') then
  redis.call('HSET', root .. 'marks', 'long-write-covered', whole(input.covered))
end
