-- Asks for a list of a kind that begins after the event that carried `token`. Many askers share one list.
-- In: kind, token.
-- Keys: feed.

local feed = 'feed:' .. input.kind
if math.max(number_at(feed, 'wanted'), number_at(feed, 'begun')) > input.token then
  count('relists_saved')
else
  redis.call('HSET', root .. feed, 'wanted', whole(input.token + 1))
  count('relists_asked')
end
