"""Atomic scale-up: which nodes to order, what becomes of an order, and what a group remembers of it."""
