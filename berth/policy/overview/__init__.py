"""Who holds the cluster and what waits, for the cluster page and the commands. Nothing here decides."""
