-- Latency histograms, whose buckets double from 1 ms. A script writes each bucket that it touched once.
-- Keys: timings.

local timings = {}
local observed = {}

function timings.observe(name, ms)
  local bound = 1
  while bound < ms do bound = bound * 2 end
  local seen = observed[name] or { sum = 0 }
  observed[name], seen[bound], seen.sum = seen, (seen[bound] or 0) + 1, seen.sum + math.max(ms, 0)
end

at_end(function()
  for name, seen in pairs(observed) do
    for bucket, by in pairs(seen) do
      redis.call('HINCRBY', root .. 'timings', name .. ' ' .. (bucket == 'sum' and bucket or whole(bucket)), whole(by))
    end
  end
end)
