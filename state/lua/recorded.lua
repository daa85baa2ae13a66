-- Frees what the requests' statuses no longer promise.
-- In: records = [{ uid, revision, ended, closed, lapsed }]. `ended`: the request has failed or expired, for good.
--     `closed`: the status has no booking as of that revision. `lapsed`: it has expired, but its job goes on.
-- Keys: revisions, unrecorded.
--include transitions

for _, record in ipairs(input.records) do
  if record.ended then bookings.mark_over(record.uid) end
  if record.ended or (record.closed and number_at('revisions', record.uid) == record.revision) then
    transitions.close(record.uid)
  else
    redis.call('HDEL', root .. 'unrecorded', record.uid)
    transitions.release(record.uid, record.revision)
    if record.lapsed then transitions.lapse(record.uid) end
  end
end
