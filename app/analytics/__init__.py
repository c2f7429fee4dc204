"""What is computed from a snapshot of the index: leaderboards, comparisons, aggregates and curves."""
