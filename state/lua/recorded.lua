-- Frees what the requests' statuses no longer promise.
-- In: records = [{ uid, revision, ended, closed }]. `ended`: the request has failed or expired, for good.
--     `closed`: the status has no booking as of that revision.
-- Keys: revisions.
--include transitions

for _, record in ipairs(input.records) do
  if record.ended then bookings.mark_over(record.uid) end
  if record.ended or (record.closed and number_at('revisions', record.uid) == record.revision) then
    transitions.close(record.uid)
  else
    transitions.release(record.uid, record.revision)
  end
end
