-- Keeps what shadow mode made of the items that an owner has, and counts each finding about an item once.
-- In:  owner, looks = [{ id, doubt (JSON), finding, difference }].
-- Out: new (the ids whose finding was counted).
-- Keys: shadow.
--include queue

local DIFFERENCES_KEPT = 20
local new = {}

for _, each in ipairs(input.looks) do
  local item = queue.owned('shadow', each.id, input.owner)
  if item then
    if each.doubt then
      redis.call('HSET', root .. 'shadow:doubts', each.id, each.doubt)
    else
      redis.call('HDEL', root .. 'shadow:doubts', each.id)
    end
    item.found = item.found or {}
    if each.finding and not item.found[each.finding] then
      item.found[each.finding] = true
      queue.save('shadow', each.id, item)
      count('shadow_' .. each.finding)
      new[#new + 1] = each.id
      if each.difference then
        redis.call('RPUSH', root .. 'shadow:differences', each.difference)
        redis.call('LTRIM', root .. 'shadow:differences', -DIFFERENCES_KEPT, -1)
      end
    end
  end
end
return { new = new }
