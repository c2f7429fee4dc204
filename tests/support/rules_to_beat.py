"""Rules for the baselines' tests. Most are for `info_envs:Shop`."""

from os import getcwd  # noqa: F401


def always(observation):
    return 1


def out_of_range(observation):
    return 2


def broken(observation):
    return observation["price"]


def needs_more(observation, price):
    return 0


def highest_open(observation, mask):
    return mask.nonzero()[0][-1] - 2


def first_closed(observation, mask):
    return mask.argmin() - 2


class Twice:
    """Acts on the first two steps that it sees."""

    def __init__(self):
        self.steps = 0

    def act(self, observation):
        self.steps += 1
        return self.steps <= 2
