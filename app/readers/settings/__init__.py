"""Working out another tool's run: its environment, algorithm, seed and hyperparameters.

`config_files` finds and parses its settings, `fields` sorts them into a `Description`, `from_paths` fills the
gaps from folder names, and `per_run` tells apart the runs that share a folder.
"""
