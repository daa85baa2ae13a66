"""Berth's benchmarks: `python -m benchmarks --help`. A new one is a `Measure`, listed in `measures`."""
