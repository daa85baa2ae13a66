-- Keeps VMs whose migration failed from being moved again for a time that doubles with each failure.
-- In:  failures = { vm: what failed, so that it counts once }, initial_ms, longest_ms,
--      cursor (with one, it also gives a page of those that rest).
-- Out: resting = { vm: until }, cursor (of the next page, or '0').
-- Keys: resting-vms.

local key, resting = root .. 'resting-vms', {}
for vm, attempt in pairs(input.failures) do
  local rest = json_at('resting-vms', vm) or { misses = 0 }
  if rest.attempt ~= attempt then
    local due = now + math.min(input.initial_ms * 2 ^ math.min(rest.misses, 40), input.longest_ms)
    redis.call('HSET', key, vm, cjson.encode({ attempt = attempt, misses = rest.misses + 1, due = due }))
  end
end
if not input.cursor then return end

local cursor, page = unpack(redis.call('HSCAN', key, input.cursor, 'COUNT', 1000))
for index = 1, #page, 2 do
  local vm, due = page[index], cjson.decode(page[index + 1]).due
  if due > now then
    resting[vm] = due
  elseif now - due > 12 * input.longest_ms then -- long enough for the next attempt to have ended
    redis.call('HDEL', key, vm)
  end
end
return { resting = resting, cursor = cursor }
