"""The file formats of weights and of full checkpoints. A run saves both in `run/save_checkpoint.py`.

`capture.py` saves and restores what changes in training. When the parameters of a live run change, its
algorithm is built anew and restored in the same way.
"""
