"""Everything Berth keeps in Redis. All of it can be rebuilt from the API server."""
