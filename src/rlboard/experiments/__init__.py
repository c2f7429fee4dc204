"""What sweeps and studies have in common: the types of `advance`, the scores that it gets, and its kinds."""
