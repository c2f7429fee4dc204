"""The controller of experiments: it reads their progress, calls their `advance`, and applies the move."""
