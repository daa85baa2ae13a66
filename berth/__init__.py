"""Berth's pure core and its access to the Kubernetes API."""

__version__ = "0.1.0"
