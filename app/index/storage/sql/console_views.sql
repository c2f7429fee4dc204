-- `internal.points` is every stored point. `internal.series` names those that are in use, and may name
-- one twice: under its own key, and under the canonical one.
CREATE VIEW metrics AS
SELECT series.run_id, points.step, points.time, series.key, points.value
FROM internal.points JOIN internal.series USING (series);

-- One row for each step at which a run logged a return, as in MPN-RL's files.
CREATE VIEW training_history AS
SELECT
    series.experiment_name,
    points.step AS frame,
    arg_max(points.value, points.position) FILTER (series.role = 'reward') AS reward,
    arg_max(points.value, points.position) FILTER (series.role = 'length') AS length,
    arg_max(points.value, points.position) FILTER (series.role = 'loss') AS loss,
    arg_max(points.value, points.position) FILTER (series.role = 'oracle_reward') AS oracle_reward,
    arg_max(points.value, points.position) FILTER (series.role = 'pct_oracle') AS pct_oracle
FROM internal.points JOIN internal.series USING (series)
WHERE series.role IS NOT NULL
GROUP BY series.experiment_name, points.step
HAVING bool_or(series.makes_a_row)
ORDER BY series.experiment_name, points.step;
