-- Stores the API server's version for snapshots.
-- In:  kind, key, body.
--include queue

log.put_object(input.kind, input.key, input.body)
