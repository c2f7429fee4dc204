"""What sweeps and studies have in common: the types of `advance`, the scores that it gets, and its kinds.

An experiment is a record in a file, and a pure `advance(record, progress, templates)` that returns a `Move`:
the new record, and the runs to add or release. A judged score is copied into the record, so nothing that
happens to the run later can change a decision. Grid and random search queue all their runs at once, and have
no move to make.
"""
