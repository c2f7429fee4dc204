"""The user's own code behind a run: which files it is, and a fingerprint that changes when they do."""
