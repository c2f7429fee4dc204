"""Action distributions: how an actor's outputs become random actions, and how likely those actions are.

`ACTION_DISTRIBUTIONS`, in `spec/spaces.py`, names the one for each kind of action space.
"""
