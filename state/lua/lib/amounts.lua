-- Amounts: tables from resource name to a whole number in a string.

local amounts = {}

function amounts.larger(a, b)
  local result = {}
  for _, part in ipairs({ a, b }) do
    for resource, value in pairs(part) do
      if tonumber(value) > tonumber(result[resource] or 0) then result[resource] = value end
    end
  end
  return result
end

function amounts.equal(a, b)
  for resource, value in pairs(a) do
    if b[resource] ~= value then return false end
  end
  for resource in pairs(b) do
    if not a[resource] then return false end
  end
  return true
end

-- What `a` has more of than `b`, and by how much.
function amounts.beyond(a, b)
  local result = {}
  for resource, value in pairs(a) do
    local more = tonumber(value) - tonumber(b[resource] or 0)
    if more > 0 then result[resource] = whole(more) end
  end
  return result
end

function amounts.sum(a, b)
  local result = amounts.larger(a, {})
  for resource, value in pairs(b) do result[resource] = whole(tonumber(value) + tonumber(a[resource] or 0)) end
  return result
end
