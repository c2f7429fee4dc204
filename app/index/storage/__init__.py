"""Where the index keeps the points of every metric: in memory, and in Parquet files."""
