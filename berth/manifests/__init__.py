"""Reads YAML and JSON files as people save them. A mistake names the file, the line and the cause."""
