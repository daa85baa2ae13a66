"""Listing, watching and writing Kubernetes objects."""
