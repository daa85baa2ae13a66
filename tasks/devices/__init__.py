"""Writes to ResourceClaims: what must be done between choosing devices and binding their pod."""
