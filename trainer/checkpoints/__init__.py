"""The file formats of weights and of full checkpoints. A run saves both in `run/save_checkpoint.py`."""
