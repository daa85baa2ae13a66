-- Remembers for a while the resourceVersion that a write gave a pod's PodSchedulingContext.
-- In: pod (its UID), version.
-- Keys: context-written.

local REMEMBERED_MS = 30000
redis.call('SET', root .. 'context-written:' .. input.pod, input.version, 'PX', REMEMBERED_MS)
