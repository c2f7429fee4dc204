env: battery:HomeBattery
env_kwargs: {prices_csv: data/training.csv}
info: {cost: sum}
algorithm: ppo
seeds: [0, 1, 2]
steps: 50000
params: {n_envs: 8, n_steps: 120, batch_size: 120, learning_rate: 0.001, ent_coef: 0.01, normalize_observations: true}
evaluation:
  rank_by: eval_info/cost
  goal: min
  test_env_kwargs: {prices_csv: data/held_out.csv}
  test_options: [
    {day: 0}, {day: 1}, {day: 2}, {day: 3}, {day: 4}, {day: 5}, {day: 6}, {day: 7}, {day: 8}, {day: 9},
    {day: 10}, {day: 11}, {day: 12}, {day: 13}, {day: 14}, {day: 15}, {day: 16}, {day: 17}, {day: 18}, {day: 19},
    {day: 20}, {day: 21}, {day: 22}, {day: 23}, {day: 24}, {day: 25}, {day: 26}, {day: 27}, {day: 28}, {day: 29},
  ]
