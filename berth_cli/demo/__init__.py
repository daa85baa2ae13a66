"""`berth demo`: scenes played against a real Berth in a sandbox, every figure read from the API server."""
