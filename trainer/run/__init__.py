"""One run's training.

`resume.py` builds a `RunState`, new or from a checkpoint, and `loop.py` trains it. Between steps the loop
calls on `live_commands.py`, `param_schedule.py`, `best_weights.py` and `save_checkpoint.py`.
"""
