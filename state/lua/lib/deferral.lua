-- Queues with a `deferral` give way while Bindings flow. See `queue.has_work`.
-- Keys: binding-now.

local LULL_MS = 300 -- a little longer than the watcher's longest pause, so that a burst counts as one

local function note_bindings()
  redis.call('SET', root .. 'binding-now', '', 'PX', LULL_MS)
end
