"""Studies, as pure functions of the scores: the rule that drops variants and ends a study, and its cost."""
