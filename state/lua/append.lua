-- Appends a watcher's batch to its kind's stream, with its checkpoint and its relist tokens.
-- In:  kind, term, entry (the next number), refers_to, ends_list, version, longest_lag, most_bytes,
--      can_apply (the watcher would apply it itself); attached, any changes.
-- Out: result = appended | yours (appended, for the watcher to apply) | deposed (not the watcher any more, or
--      out of step) | full (ingest is behind).
-- Keys: feed, stream.

local feed = 'feed:' .. input.kind
if number_at(feed, 'term') ~= input.term or number_at(feed, 'last') ~= input.entry - 1 then
  return { result = 'deposed' }
end

local result = 'appended'
if attachment ~= '' then
  local lag, bytes = input.entry - 1 - number_at(feed, 'cursor'), number_at(feed, 'bytes')
  if lag >= input.longest_lag or bytes >= input.most_bytes then return { result = 'full' } end
  local header = { list = number_at(feed, 'begun'), ends_list = input.ends_list, bytes = #attachment, tokens = {} }
  for _, kind in ipairs(input.refers_to) do header.tokens[kind] = number_at('feed:' .. kind, 'begun') end
  redis.call('XADD', root .. 'stream:' .. input.kind, whole(input.entry) .. '-0',
    'header', cjson.encode(header), 'changes', attachment)
  redis.call('HSET', root .. feed, 'last', whole(input.entry), 'bytes', whole(bytes + #attachment),
    'at:' .. whole(input.entry % 64), whole(now)) -- for the age of the oldest entry: a stream holds fewer than 64
  if input.can_apply and lag == 0 then result = 'yours' else ring('ingest:' .. input.kind) end
end
if input.version then redis.call('HSET', root .. feed, 'version', input.version) end
return { result = result }
