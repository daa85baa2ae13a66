"""Answers whether workloads would fit, with the placer that places real pods."""
