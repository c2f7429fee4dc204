"""One run's training: the loop, its state, commands, resuming, and the choice of the best weights."""
