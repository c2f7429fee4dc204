import numpy as np
import pytest
import torch
from torch import nn

from rlboard import DqnLearner, InvalidInput, ReplayBuffer, RlboardError, WrongState
from rlboard.trainer.buffers.replay import sample_indices


def linear(weights):
    network = nn.Linear(2, 2, bias=False)
    network.weight.data = torch.tensor(weights)
    return network


def learner(transitions=8, terminated=False, truncated=False, replay=None, **settings):
    """Q(state, action 0) is 1.5, and Q(next state) is (2, 5)."""
    network = linear([[1.5, 2.0], [0.0, 5.0]])
    replay = ReplayBuffer(16, (2,)) if replay is None else replay
    for _ in range(transitions):
        replay.add([1, 0], 0, 1.0, [0, 1], terminated, truncated)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
    return DqnLearner(network, optimizer, replay, **{"n_actions": 2, "batch_size": 4} | settings)


@pytest.mark.parametrize(
    ("ending", "loss"), [({}, 3.95), ({"truncated": True}, 3.95), ({"terminated": True}, 0.125)]
)
def test_the_loss_by_hand(ending, loss):
    assert learner(**ending).update().loss == pytest.approx(loss)


def test_the_gradient_reaches_only_the_action_taken():
    dqn = learner()
    dqn.update()
    assert dqn.network.weight.flatten().tolist() == pytest.approx([1.6, 2, 0, 5])


@pytest.mark.parametrize(("double_q", "loss"), [(False, 3.95), (True, 0.98)])
def test_double_q_lets_the_online_network_choose(double_q, loss):
    dqn = learner(double_q=double_q)
    dqn.network.weight.data[0, 1] = 9
    assert dqn.update().loss == pytest.approx(loss)


def test_the_target_is_an_exact_copy_at_the_start_and_at_each_sync():
    dqn = learner(target_sync_updates=3)
    equal = [torch.equal(dqn.target.weight, dqn.network.weight)]
    for _ in range(6):
        assert dqn.update().synced == (dqn.updates in (3, 6))
        equal.append(torch.equal(dqn.target.weight, dqn.network.weight))
    assert equal == [True, False, False, True, False, False, True]
    assert learner().target_sync_updates == 100


def test_sampling_depends_only_on_the_seed_and_the_updates_number():
    drawn = []

    class Spy(ReplayBuffer):
        def gather(self, indices):
            drawn.append(indices.tolist())
            return super().gather(indices)

    dqn = learner(transitions=3, replay=Spy(16, (2,)), seed=5)
    with pytest.raises(WrongState, match="3 transitions, less than one batch of 4"):
        dqn.update()
    assert dqn.updates == 0
    for _ in range(7):
        dqn.replay.add([1, 0], 0, 1.0, [0, 1], False)
    dqn.train(2)
    assert drawn == [sample_indices(5, update, 10, 4).tolist() for update in (0, 1)]
    assert drawn[0] != drawn[1]
    assert drawn[0] != sample_indices(6, 0, 10, 4).tolist()


def test_the_budget_ends_training():
    dqn = learner(max_updates=5)
    assert [update.number for update in dqn.train(2) + dqn.train()] == [1, 2, 3, 4, 5]
    with pytest.raises(WrongState, match="over"):
        dqn.update()


def test_a_callback_stops_training_and_the_others_still_see_that_update():
    seen = []
    dqn = learner(on_update=[lambda update: update.number == 3, lambda update: seen.append(update.number)])
    assert len(dqn.train(10)) == 3
    assert seen == [1, 2, 3]


def test_finish_fires_each_callback_once_even_if_one_raises():
    calls = []
    dqn = learner(on_finish=[lambda dqn: calls.append("a") or 1 / 0, lambda dqn: calls.append("b")])
    with pytest.raises(ZeroDivisionError):
        dqn.finish()
    dqn.finish()
    dqn.finish()
    assert calls == ["a", "b"]
    assert dqn.done


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"gamma": 1.1}, "gamma"),
        ({"gamma": float("nan")}, "gamma"),
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 17}, "batch_size"),
        ({"target_sync_updates": 0.5}, "target_sync_updates"),
        ({"max_updates": -1}, "max_updates"),
        ({"max_grad_norm": 0}, "max_grad_norm"),
        ({"n_actions": 3}, "network"),
        ({"transitions": 0, "replay": ReplayBuffer(16, (3,))}, "network"),
    ],
)
def test_bad_settings_fail_at_construction(settings, field):
    with pytest.raises(InvalidInput, match=f"^{field}:"):
        learner(**settings)


def test_the_optimiser_must_be_the_networks():
    optimizer = torch.optim.SGD(nn.Linear(2, 2).parameters())
    with pytest.raises(InvalidInput, match="optimizer"):
        DqnLearner(nn.Linear(2, 2), optimizer, ReplayBuffer(64, (2,)), n_actions=2)


def test_a_loss_that_is_not_finite_leaves_the_weights_alone():
    dqn = learner(transitions=0, batch_size=1)
    dqn.replay.add([1, 0], 0, float("nan"), [0, 1], False)
    with pytest.raises(RlboardError, match="diverged"):
        dqn.update()
    assert dqn.network.weight.tolist() == [[1.5, 2], [0, 5]]


def test_replay_drops_the_oldest_and_refuses_a_wrong_shape():
    replay = ReplayBuffer(3, (1,))
    for number in range(5):
        replay.add([number], 0, number, [number], False)
    with pytest.raises(InvalidInput, match="next_observation"):
        replay.add([9], 0, 9, [9, 9], False)
    assert len(replay) == 3
    assert sorted(replay.gather(np.arange(3)).reward) == [2, 3, 4]
