-- {sources} is some Parquet segments; {series} is a list of integers.
SELECT series, position, step, coalesce(time, 'nan') AS time, coalesce(value, 'nan') AS value
FROM ({sources})
WHERE series IN ({series})
