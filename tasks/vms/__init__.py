"""The work of Neon's scheduler: permits, unmet growth and migration."""
