"""The cluster page, which Flower serves at `/cluster`. It reads the ledger, and nothing else."""
