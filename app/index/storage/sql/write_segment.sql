-- Rows arrive ordered by series, so small row groups let a read skip nearly all of a file.
-- LZ4 squeezes the repeated steps and times for less than writing them would cost; dictionaries do not.
COPY (FROM recent) TO $path (
    FORMAT parquet, COMPRESSION lz4, ROW_GROUP_SIZE 16384, DICTIONARY_SIZE_LIMIT 0, USE_TMP_FILE false
)
