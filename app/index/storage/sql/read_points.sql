-- {sources} is some Parquet segments, and the last line may name the series that are wanted.
SELECT series, position, step, coalesce(time, 'nan') AS time, coalesce(value, 'nan') AS value
FROM ({sources})
{where}
