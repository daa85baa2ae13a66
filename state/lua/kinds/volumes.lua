-- A claim or a volume. Beside its kind's cure it offers its own, as `cure_of` in model/cures.py names it.
--include queue

local function ingest_with_own_cure(change)
  if log.put_object(input.kind, change.key, change.body) then
    log.cure(input.kind .. '/' .. string.sub(redis.sha1hex(change.key), 1, 3))
  end
end
