"""Copies of a PettingZoo turn-based game: one policy plays every side in training, and one in evaluation."""

import zlib
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlboard.env_factory.opponents import Opponent
from rlboard.env_factory.properties import players_of, reward_threshold
from rlboard.env_factory.turns import Game, Turn, is_turn_based
from rlboard.trainer import liveness
from rlboard.trainer.buffers.transitions import Outcome, new_outcome
from rlboard.trainer.envs.batch import EnvSetup
from rlboard.trainer.envs.episode_replay import EpisodeReplay
from rlboard.trainer.envs.episodes import (
    Episode,
    OnStep,
    Player,
    Step,
    choose_action,
    reset_for_play,
    scorer_of,
)
from rlboard.trainer.envs.game_results import GameStats, results_against_opponent, results_of_self_play
from rlboard.trainer.envs.in_process import InProcessEnvs
from rlboard.trainer.envs.info_values import InfoTally, Values, mean_by_key


class _GameReplay(EpisodeReplay):
    """The record of a game, whose own `reset` returns no observation and no `info`."""

    def reset(self, seed: int | None = None) -> Any:
        super().reset(seed)
        return None, None


class TurnBasedEnvs(InProcessEnvs):
    """An `EnvBatch` with a row for each player of each copy. A step makes one move in each copy.

    A player's transition runs from one of its turns to its next, so it is often completed by another's move.
    Until then its row is `waiting`, and goes on showing the observation and the mask that it moved on. In the
    step that completes it, the row is `present`, and the outcome gets the action that the player took.
    """

    @staticmethod
    def accepts(setup: EnvSetup) -> bool:
        return is_turn_based(setup.first_env)

    def __init__(self, setup: EnvSetup) -> None:
        env = setup.first_env
        self._slots = {player: slot for slot, player in enumerate(players_of(env))}
        super().__init__(setup, rows_per_env=len(self._slots))
        self._replays = [_GameReplay(each) for each in self._envs]
        self._score = scorer_of(env)
        has_score = "episode_score" in getattr(env, "metadata", {})
        self.episodes = GameStats(reward_threshold(env), setup.info_rules, has_score)
        self._info_rules = setup.info_rules
        self._games: dict[int, Game] = {}
        self._open_moves: list[dict[Any, Any]] = [{} for _ in self._envs]
        """For each copy, the network's choice of each player whose transition is not yet complete."""

    def _row(self, index: int, player: Any) -> int:
        return index * len(self._slots) + self._slots[player]

    def _by_row(self, infos: list[Any]) -> list[Mapping[str, Any]]:
        return [by_player.get(player) or {} for by_player in infos for player in self._slots]

    def _take_info(self, index: int) -> Values:
        """The values of a copy's game, each the mean over the players that had it. They start anew."""
        return mean_by_key(self._tallies[self._row(index, player)].take() for player in self._slots)

    def _turn_in(self, index: int) -> Turn:
        turn = self._games[index].turn
        assert turn is not None
        return turn

    def _mask_for(self, index: int, turn: Turn) -> NDArray[np.bool_] | None:
        if not self._mask_readers:
            return None
        return self._mask_readers[index].read(
            turn.observation, turn.info, turn.player, terminated=turn.terminated, truncated=turn.truncated
        )

    def _show(self, index: int, turn: Turn) -> None:
        """Put a turn's observation and mask into its player's row."""
        row = self._row(index, turn.player)
        if not turn.terminated:
            self.observations[row] = self.coder.encode(turn.observation)
        if (mask := self._mask_for(index, turn)) is not None:
            self._masks[row] = mask

    def _begin_episode(self, index: int, observation: Any, info: Any) -> None:
        self._games[index] = Game(self._envs[index])
        self._open_moves[index], self._lengths[index] = {}, 0
        self._take_info(index)
        self._masks[index * len(self._slots) : (index + 1) * len(self._slots)] = True
        self._show(index, self._turn_in(index))

    def step(self, actions: NDArray[Any], outcome: Outcome) -> None:
        outcome.next_observation[:] = self.observations
        outcome.reward[:], outcome.terminated[:], outcome.truncated[:], outcome.present[:] = 0, 1, 0, 0
        for index, replay in enumerate(self._replays):
            if self._is_slow:
                liveness.beat()
            self._move(index, actions[self._row(index, self._turn_in(index).player)].copy(), outcome)
            if (game := self._games[index]).turn is None:
                info = self._take_info(index) | results_of_self_play(game.returns)
                score = self._score(game.returns.values())
                self.episodes.add(score, self._lengths[index], game.returns, info)
                self._begin_episode(index, *replay.reset())

    def _move(self, index: int, choice: Any, outcome: Outcome) -> None:
        """Make one move in a copy, and write the transitions that it completes into `outcome`."""
        open_moves = self._open_moves[index]
        open_moves[self._turn_in(index).player] = choice
        self._replays[index].actions.append(choice)
        self._lengths[index] += 1
        turns = self._games[index].move(self.coder.decode(choice))
        self._step_infos[index] = {turn.player: turn.info for turn in turns}
        for turn in turns:
            self._show(index, turn)
            row = self._row(index, turn.player)
            if turn.info:
                self._tallies[row].add(turn.info)
            if turn.player in open_moves:
                outcome.present[row], outcome.action[row] = True, open_moves.pop(turn.player)
                outcome.reward[row], outcome.next_observation[row] = turn.reward, self.observations[row]
                outcome.terminated[row], outcome.truncated[row] = turn.terminated, turn.truncated
                self._next_masks[row] = self._masks[row]
        for player in open_moves:
            outcome.terminated[self._row(index, player)] = False

    def play_episode(
        self,
        player: Player,
        seed: int,
        limit: int,
        before_step: Callable[[], None],
        options: dict[str, Any] | None = None,
        on_step: OnStep | None = None,
    ) -> Episode:
        """Play one side against the game's opponent. Consecutive seeds take the sides in turn.

        The score is that side's return, and the length counts everyone's moves. `on_step` gets that side's
        transitions, whose rewards add up to its return.
        """
        env = self._envs[0]
        reset_for_play(env, seed, options)
        side = env.agents[seed % len(env.agents)] if env.agents else None
        game, opponent, tally = Game(env), Opponent(env, seed), InfoTally(self._info_rules)
        own_move: tuple[Any, Any] | None = None
        length, reported = 0, 0.0
        while game.turn is not None and length < limit:
            before_step()
            turn = game.turn
            if turn.player == side:
                action = choose_action(player, turn.observation, side, self._mask_for(0, turn))
                own_move = deepcopy((turn.observation, action)) if on_step else None
            else:
                action = opponent.act(turn)
            length += 1
            for reached in game.move(action):
                if reached.player != side:
                    continue
                tally.add(reached.info)
                if on_step and own_move:
                    on_step(Step(*own_move, game.returns[side] - reported, reached.info or {}, side))
                    own_move, reported = None, game.returns[side]
        is_cut = game.turn is not None
        results = {} if is_cut else results_against_opponent(game.returns, side)
        return Episode(game.returns[side], length, is_cut, tally.take() | results)

    def _replay_action(self, index: int, action: Any) -> bool:
        choices = np.zeros((len(self.observations), *np.shape(action)), np.asarray(action).dtype)
        self._move(index, action, new_outcome(self.observations, choices))
        return self._games[index].turn is not None

    def _position(self, index: int) -> list[Any]:
        players = [*self._open_moves[index], self._turn_in(index).player]
        shown = self.observations[[self._row(index, player) for player in players]]
        return [zlib.crc32(shown.tobytes()), *self._games[index].returns.values()]
