-- The hashes that a batch goes through. A command costs several times more than a field of one, so these
-- are read ahead and written behind, many fields at a time. A script that writes one uses no other way to it.

-- Runs the command with all the arguments, in as few calls as Lua allows.
local function call_with(command, key, arguments)
  for first = 1, #arguments, FIELDS_AT_ONCE do
    redis.call(command, key, unpack(arguments, first, math.min(first + FIELDS_AT_ONCE - 1, #arguments)))
  end
end

local hashes = {}

local function open_hash(key)
  local self, known, unwritten = {}, {}, {} -- false stands for a missing field
  local was_empty = redis.call('EXISTS', key) == 0

  function self.read_ahead(fields)
    if was_empty then return end
    for first = 1, #fields, FIELDS_AT_ONCE do
      local last = math.min(first + FIELDS_AT_ONCE - 1, #fields)
      local values = redis.call('HMGET', key, unpack(fields, first, last))
      for index = first, last do
        if known[fields[index]] == nil then known[fields[index]] = values[index - first + 1] end
      end
    end
  end

  function self.get(field)
    if known[field] == nil and not was_empty then known[field] = redis.call('HGET', key, field) end
    if known[field] then effort = effort + #known[field] / 1000 end
    return known[field] or nil
  end

  function self.json(field)
    local text = self.get(field)
    return text and cjson.decode(text)
  end

  -- With no value, deletes the field.
  function self.set(field, value)
    value = value or false
    if known[field] == value or (was_empty and not value and not known[field]) then return end
    if has_written then
      unwritten[field] = value
    else
      if value then redis.call('HSET', key, field, value) else redis.call('HDEL', key, field) end
      has_written = true
    end
    known[field] = value
  end

  function self.write()
    local stored, deleted, at = {}, {}, 0
    for field, value in pairs(unwritten) do
      if value then
        stored[at + 1], stored[at + 2], at = field, value, at + 2
      else
        deleted[#deleted + 1] = field
      end
    end
    call_with('HSET', key, stored)
    call_with('HDEL', key, deleted)
  end

  return self
end

local function hash(name)
  hashes[name] = hashes[name] or open_hash(root .. name)
  return hashes[name]
end

-- Keeps a text in `texts` while its count in `users` is above zero. Gives whether this was its first user.
local function count_user(texts, users, key, by, text)
  local number = tonumber(users.get(key) or 0) + by
  local is_first = number == by
  if is_first or number == 0 then texts.set(key, is_first and text or nil) end
  users.set(key, number > 0 and whole(number) or nil)
  return is_first
end

local function pluck(list, field)
  local values = {}
  for index, each in ipairs(list) do values[index] = each[field] end
  return values
end

at_end(function()
  for _, each in pairs(hashes) do each.write() end
end)
