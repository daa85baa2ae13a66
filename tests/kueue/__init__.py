"""Scenarios for the real Kueue, which `make kueue` runs. CI runs only test_guide.py."""
