"""Says what keeps work waiting. Every change that it proposes was tried on the snapshot first."""
