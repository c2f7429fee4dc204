"""Operating-system processes: identifying them, limiting them, and making sure that they end."""
