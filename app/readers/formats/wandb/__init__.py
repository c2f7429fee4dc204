"""The `.wandb` files of Weights & Biases, read without W&B. Start at `history`."""
