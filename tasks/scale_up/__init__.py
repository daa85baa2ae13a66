"""Atomic scale-up. The task that answers requests writes orders, and another carries them out."""
