"""What each metric means, in the order in which a run's page shows them."""

METRICS = {
    "eval_return": "Mean return without exploration, on the evaluation episodes.",
    "train_return": "Mean return of the last 100 training episodes, exploration included.",
    "test_return": "Mean return of the best weights on test episodes, which nothing was chosen on.",
    "episode_length": "Mean length of the last 100 training episodes.",
    "oracle_return": "Return of an agent that knows the answers, on the same trials.",
    "pct_oracle": "The return as a percentage of the oracle's.",
    "loss": "What the optimiser minimises, averaged since the previous row.",
    "policy_loss": "PPO's clipped objective, negated.",
    "value_loss": "Mean squared error of the critic.",
    "entropy": "How random the policy is. A sudden fall means that it has stopped exploring.",
    "approx_kl": "How far each round of updates moves the policy.",
    "clip_fraction": "Share of samples whose probability ratio left the clip range.",
    "mean_q": "Mean value that the network gives to replayed actions.",
    "epsilon": "Chance of a random action.",
    "learning_rate": "The optimiser's step size.",
    "episodes": "Training episodes completed.",
    "steps_per_second": "Environment steps for each second of training so far, evaluation aside.",
}
