"""What a node may spend, and what it has spent."""
