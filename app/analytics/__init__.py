"""The index over run folders, and the curves and rankings computed from it."""
