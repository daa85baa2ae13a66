-- Slices and the rules that taint their devices.
-- change: key, and unless the object is gone, body. Bookings that may rest on the devices are checked again.
-- Keys: bookings, objects.
--include slots

local function ingest_slice(change)
  local old = redis.call('HGET', root .. 'objects:resourceslices', change.key) or nil
  if not log.put_object('resourceslices', change.key, change.body) then return end
  if redis.call('EXISTS', root .. 'bookings') == 0 then return end
  for _, body in pairs({ old, change.body }) do slots.recheck(cjson.decode(body).node) end
end

local function ingest_taint_rule(change)
  if log.put_object('devicetaintrules', change.key, change.body) and change.body then slots.recheck(nil) end
end
