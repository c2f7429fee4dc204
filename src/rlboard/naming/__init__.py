"""What other tools call steps, returns and settings. The readers and `start_run` both use these names."""
