"""What a run is made of: two replicas, their servers behind proxies, and the load."""
