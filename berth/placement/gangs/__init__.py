"""What a snapshot knows of gangs."""
