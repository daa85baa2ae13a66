"""Berth's tests."""
