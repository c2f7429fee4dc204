"""Compiled twins of environments: which there are, when one may stand in, and the arrays of its copies."""
