"""Turns manifests into the objects that the API server would store, and checks them as it would."""
