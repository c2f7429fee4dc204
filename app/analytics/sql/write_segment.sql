-- Rows arrive ordered by series, so small row groups let a read skip nearly all of a file.
-- Doubles barely compress, and trying would double the time to build the index.
COPY (FROM recent) TO $path (
    FORMAT parquet, COMPRESSION uncompressed, ROW_GROUP_SIZE 16384, DICTIONARY_SIZE_LIMIT 0, USE_TMP_FILE false
)
