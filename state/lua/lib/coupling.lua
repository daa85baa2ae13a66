-- The log position of the last commit whose choices rested on a coupled rule: ports, affinity, volumes and so on.
--include queue

local coupling = {}

function coupling.mark(position)
  redis.call('HSET', root .. 'marks', 'coupled', whole(position or log.position()))
end

function coupling.any_since(position)
  return number_at('marks', 'coupled') > position
end
