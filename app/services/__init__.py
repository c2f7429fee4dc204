"""The operations that the routes and the command line both call, in a package for each subject.

All of them work on a `Workspace`. `experiments.py` has what sweeps and studies share.
"""
