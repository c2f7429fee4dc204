"""One file for each algorithm, behind the protocol in `protocol.py`."""
