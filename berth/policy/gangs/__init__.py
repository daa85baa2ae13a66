"""Which members of a gang start, where, and what the others are told."""
