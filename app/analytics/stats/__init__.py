"""The bootstrap. Other intervals and tests are in `rlboard.stats`."""
