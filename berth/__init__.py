"""Berth's pure core and its access to the Kubernetes API."""
