"""Which of rlboard's runs Stable-Baselines3 has a model for. It imports no torch, so pages can ask."""

SB3_ALGORITHMS = ("ppo", "a2c", "dqn", "sac", "tqc", "td3", "ddpg")
ACTIVATION_CLASSES = {"relu": "ReLU", "tanh": "Tanh", "gelu": "GELU", "elu": "ELU", "leaky_relu": "LeakyReLU"}
"""Each activation's class in `torch.nn`."""


def why_no_sb3_model(algorithm: str | None, model: str | None, masked: bool) -> str | None:
    """The end of a sentence that begins "Stable-Baselines3", or None if it has such a model."""
    if algorithm not in SB3_ALGORITHMS:
        return f"has no algorithm {algorithm}"
    if model != "mlp":
        return f"has no model like {model}; only mlp can be exported"
    if masked and algorithm != "ppo":
        return f"has action masks only in MaskablePPO, and this is {algorithm}"
    return None
