"""Parsing each format of file. `registry` names the function that turns what is new in one into points."""
