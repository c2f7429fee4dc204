import copy
import math

import numpy as np
import pytest
import torch

from harness import MEMORY_MODELS, train_here
from rlboard import load_policy
from rlboard.spec.algorithms import ALGORITHMS
from rlboard.trainer.buffers.sequences import SequenceReplay
from rlboard.trainer.buffers.transitions import Outcome
from rlboard.trainer.networks.base import build_network
from rlboard.trainer.networks.memory import PlasticLayer, StepwiseRunner


def network(model, **params):
    torch.manual_seed(0)
    return build_network(model, ALGORITHMS["a2c"].params_for(model).parse(params).model_dump(), 3, 2)


def test_a_plastic_layer_by_hand():
    layer = PlasticLayer(2, 1, eta=0.5, decay=0.8, frozen=False)
    layer.linear.load_state_dict({"weight": torch.tensor([[0.2, -0.1]]), "bias": torch.tensor([0.1])})
    hidden, state = layer(torch.tensor([[[1.0, 2.0]], [[3.0, 1.0]]]), torch.zeros(1, 2))
    first = math.tanh(0.2 - 0.2 + 0.1)
    second = math.tanh(0.2 * (1 + 0.5 * first) * 3 - 0.1 * (1 + first) + 0.1)
    assert hidden.flatten().tolist() == pytest.approx([first, second])
    assert state[0].tolist() == pytest.approx([0.4 * first + 1.5 * second, 0.8 * first + 0.5 * second])


def test_gradients_flow_through_the_synapses_and_not_into_the_input_map():
    plastic, inputs = network("mpn", num_layers=2), torch.randn(4, 1, 3, requires_grad=True)
    plastic(inputs)[0][-1].sum().backward()
    assert inputs.grad[0].abs().sum() > 0
    assert all(each.grad.abs().sum() > 0 for each in plastic.parameters())
    assert not any("map" in name for name, _ in plastic.named_parameters())


def test_lambda_never_passes_its_limit():
    layer = PlasticLayer(1, 1, eta=0.0, decay=0.5, frozen=False)
    layer.lambda_logit.data.fill_(100)
    assert layer(torch.ones(1, 1, 1), torch.ones(1, 1))[1].item() == pytest.approx(0.99)


@pytest.mark.parametrize(("map_dim", "recalls"), [(None, True), (0, False)])
def test_synapses_are_read_only_through_the_input(map_dim, recalls):
    inputs = torch.zeros(2, 2, 3)
    inputs[0, 0, 1] = 1
    cued, uncued = network("mpn", input_map_dim=map_dim)(inputs)[0][1]
    # Two rows of one matrix product may round differently.
    gap = (cued - uncued).abs().max().item()
    assert gap > 1e-5 if recalls else gap < 1e-7


@pytest.mark.parametrize("model", MEMORY_MODELS)
def test_stepping_gives_what_a_whole_sequence_does_and_forgets_only_ended_rows(model):
    net, inputs = network(model, num_layers=2, hidden_dim=5), torch.randn(6, 2, 3)
    stepper, outputs = StepwiseRunner(net, 2), []
    for now, observations in enumerate(inputs):
        outputs.append(stepper(observations))
        stepper.reset(np.array([False, now == 2]))
    outputs, whole = torch.stack(outputs), net(inputs)[0]
    assert torch.allclose(outputs[:, 0], whole[:, 0], atol=1e-6)
    assert torch.allclose(outputs[3:, 1], net(inputs[3:])[0][:, 1], atol=1e-6)
    assert torch.allclose(outputs[3:, 1], whole[3:, 1], atol=1e-6) == (model == "mpn-frozen")


@pytest.mark.parametrize("model", ["lstm", "mpn"])
@pytest.mark.parametrize("env", ["Toy-v0", "Relay-v0"])
def test_an_update_starts_from_the_memory_that_acted(tmp_path, monkeypatch, model, env):
    """Across the ends of rollouts, sequences and episodes, and with players missing."""
    from rlboard.trainer.algorithms.a2c import A2c

    acted, compared = [], []
    step, train = StepwiseRunner.__call__, A2c.train

    def spy(self, progress):
        actor_critic, samples = self.actor_critic, self.actor_critic.samples
        indices, features = actor_critic.batch_features(actor_critic.whole_rollout)
        evaluated, _ = actor_critic.evaluate_actions(indices, features, samples.advantage[indices])
        log_prob = torch.cat(acted).log_softmax(-1)[indices, samples.action[indices]]
        assert torch.allclose(evaluated.log_prob, log_prob, atol=1e-5)
        assert torch.allclose(evaluated.old_log_prob, log_prob, atol=1e-5)
        compared.extend(set(indices.tolist()))
        acted.clear()
        return train(self, progress)

    monkeypatch.setattr(StepwiseRunner, "__call__", lambda self, x: acted.append(step(self, x)) or acted[-1])
    monkeypatch.setattr(A2c, "train", spy)
    params = {"n_envs": 2, "n_steps": 7, "sequence_length": 3, "learning_rate": 0.01}
    params["normalize_observations"] = True
    spec = {"env": env, "algorithm": "a2c", "model": model, "steps": 160, "params": params}
    train_here(tmp_path, spec | {"backend": "torch", "evaluation": {"every": 0, "test_episodes": 0}})
    assert len(compared) == (160 if env == "Toy-v0" else 200)


def test_replay_gives_each_step_once_after_its_burn_in():
    """An observation is (episode, step). The ring wraps, and one row is sometimes absent."""
    random, replay = np.random.default_rng(0), SequenceReplay(60, rows=2, inputs=2, length=4, burn_in=3)
    now, episodes, history = np.float32([[1, 0], [2, 0]]), 2, []
    later = np.float32([0, 1])
    for _ in range(200):
        present = np.array([True, now[1, 1] > 0 or random.random() < 0.5])
        ended = ~present | (random.random(2) < 0.15)
        code = now @ np.float32([100, 1])
        replay.add_step(Outcome(now, code.astype(int), code, now + later, ended, ended & False, present))
        history.append(set(code[present].tolist()))
        now = now + later
        for row in np.flatnonzero(ended):
            episodes += 1
            now[row] = episodes, 0

        batch = replay.gather(np.arange(len(replay)))
        seen, following = batch.inputs[:-1][batch.learned], batch.inputs[1:][batch.learned]
        assert (seen @ [100, 1]).tolist() == batch.reward.tolist() == batch.action.tolist()
        assert np.array_equal(following, seen + later)
        assert len(set(batch.reward)) == len(batch.reward)
        assert set().union(*history[-30:]) <= set(batch.reward.tolist()) <= set().union(*history[-34:])
        for inputs, learned in zip(batch.inputs.swapaxes(0, 1), batch.learned.T, strict=True):
            warm = learned.argmax()
            episode, first = inputs[warm]
            assert first % 4 == 0
            assert inputs[:warm].tolist() == [[episode, first - back] for back in range(warm, 0, -1)]
            assert warm == min(3, first) or 100 * episode + first in set().union(*history[-34:-31])


def test_a_downloaded_policy_keeps_one_memory_for_each_player_until_it_is_reset(tmp_path):
    spec = {"env": "Aim-v0", "algorithm": "ppo", "model": "gru", "steps": 64}
    policy = load_policy(train_here(tmp_path, spec) / "checkpoints" / "best.safetensors")
    first, second, other = policy.act([1.0]), policy.act([1.0]), policy.act([1.0], player="b")
    twin = copy.deepcopy(policy)
    assert twin.act([1.0]) == policy.act([1.0]) != second
    policy.reset()
    assert second != first == other == policy.act([1.0]) == policy.act([1.0], "b")
