-- Latency histograms, whose buckets double from 1 ms. A script writes each bucket that it touched once.

local timings = {}
local observed = {}

function timings.observe(name, ms)
  local bound = 1
  while bound < ms do bound = bound * 2 end
  local bucket, sum = name .. ' ' .. whole(bound), name .. ' sum'
  observed[bucket], observed[sum] = (observed[bucket] or 0) + 1, (observed[sum] or 0) + math.max(ms, 0)
end

at_end(function()
  for field, by in pairs(observed) do redis.call('HINCRBY', root .. 'timings', field, whole(by)) end
end)
