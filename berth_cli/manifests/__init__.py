"""Reads manifests as people save them. A mistake names the file, the line and the cause."""
