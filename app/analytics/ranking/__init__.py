"""From a task's runs to a ranked board, its verdicts, and the best run."""
