"""Where the index keeps the points of every metric: in memory, and in Parquet files.

The latest half million points are in memory. A segment's checksum is verified before it is read, at most once
a minute while the file is unchanged. A mismatch rebuilds the index.
"""
