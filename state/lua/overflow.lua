-- Notes that Redis refused a write for want of memory, and gives up what the ledger can do without.
-- In:  gap_ms (Redis counts as full until it has refused nothing for so long), first_ms and longest_ms (how long
--      it may stay full), memory_ms (for how long ended epochs count towards that).
-- Out: is_new (it was not full before), give_up (the epoch is to end).
-- Keys: :history, :history-bytes, :history-entries, :overflows, full, log.

-- Redis lets a script write once it has begun to, and a trim is never refused. The last entry stays, by which
-- a snapshot that is behind knows to reload.
redis.call('XTRIM', root .. 'log', 'MAXLEN', 1)

local full, overflows = root .. 'full', ARGV[1] .. ':overflows'
local is_new = redis.call('SETNX', full, whole(now)) == 1
redis.call('PEXPIRE', full, whole(input.gap_ms))

local earlier = redis.call('HMGET', overflows, 'count', 'epoch')
local grace_ms = math.min(input.first_ms * 2 ^ math.min(tonumber(earlier[1] or 0), 20), input.longest_ms)
local give_up = now - tonumber(redis.call('GET', full)) >= grace_ms
if give_up and earlier[2] ~= ARGV[2] then
  if redis.call('HINCRBY', overflows, 'count', 1) > 1 then -- one rebuild has not made enough room
    redis.call('UNLINK', ARGV[1] .. ':history', ARGV[1] .. ':history-entries', ARGV[1] .. ':history-bytes')
  end
  redis.call('HSET', overflows, 'epoch', ARGV[2])
  redis.call('PEXPIRE', overflows, whole(input.memory_ms))
end
return { is_new = is_new, give_up = give_up }
