-- Numbers a list before it is sent, and drops the checkpoint, so that a successor would list too.
-- In:  kind, term, list (the next number).
-- Out: result = begun | deposed.
-- Keys: feed.

local feed = 'feed:' .. input.kind
if number_at(feed, 'term') ~= input.term or number_at(feed, 'begun') ~= input.list - 1 then
  return { result = 'deposed' }
end
redis.call('HSET', root .. feed, 'begun', whole(input.list))
redis.call('HDEL', root .. feed, 'version')
count('lists')
return { result = 'begun' }
