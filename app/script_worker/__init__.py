"""The worker of a queued script: it runs the command, and copies what that logs into the run's metrics."""
