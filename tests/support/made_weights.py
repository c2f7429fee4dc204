"""Weights files with random networks, which cost no training and act in more varied ways."""

from contextlib import closing

import torch
from gymnasium.spaces import flatdim

import drawn_envs  # noqa: F401
from harness import write_run
from rlboard.env_factory.make import make_env
from rlboard.env_factory.properties import spaces_of
from rlboard.rundir.checkpoints import CheckpointStore
from rlboard.spec.spaces import describe_space
from rlboard.trainer.checkpoints.weights import Metadata, dump_weights, gather
from rlboard.trainer.networks.base import build_network

PARAMS = {"hidden_dim": 5, "num_layers": 2, "input_map_dim": None, "eta_init": 0.3, "lambda_init": 0.8}


def random_weights(
    env, model="mlp", kwargs=None, spaces=None, moments=None, params=None, step=100, **metadata
):
    if spaces is None:
        with closing(make_env(env, kwargs)) as instance:
            spaces = spaces_of(instance)
    observations, actions = spaces
    metadata = Metadata(
        **{"algorithm": "ppo", "activation": "tanh", "net_arch": [8], "acting_network": "actor"} | metadata,
        env=env,
        env_kwargs=kwargs or {},
        seed=0,
        step=step,
        model=model,
        observation_space=describe_space(observations),
        action_space=describe_space(actions),
        params=PARAMS | {"channels": [4, 6], "features_dim": 7, "channels_axis": "auto"} | (params or {}),
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(step)
        sizes = flatdim(observations), metadata.outputs or flatdim(actions)
        network = build_network(model, metadata.network_params(), *sizes, metadata.observation_space)
        for parameter in network.parameters():
            parameter *= 3 if parameter.ndim == 2 else 1
    return dump_weights(metadata, gather({"actor": network}, moments))


def weights_file(folder, env, model="mlp", **options):
    (path := folder / "weights.safetensors").write_bytes(random_weights(env, model, **options))
    return path


def run_with_weights(folder, env, **options):
    """Its store, to save better ones in."""
    write_run(folder, [1], env=env, algorithm="ppo", format_version=1, versions={})
    (store := CheckpointStore(folder)).save(100, random_weights(env, **options), 1.0)
    return store
