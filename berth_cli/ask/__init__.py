"""The commands that only ask. None of them changes the cluster or the ledger."""
