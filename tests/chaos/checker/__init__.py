"""Judges a run by what the API server stored. It imports nothing of Berth, and does its own sums."""
