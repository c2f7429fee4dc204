"""What can be done with a run, which depends on who wrote its folder."""

from typing import NamedTuple


class Abilities(NamedTuple):
    train: bool = False
    """Its spec is whole, so that rlboard can pause, resume, extend, repeat and confirm it."""
    play: bool = False
    """Its weights load as a `Policy`, for videos and evaluation."""
    name_its_code: bool = False
    """It records the version of the user's code that it ran."""
    explain_metrics: bool = False
    """It logs what rlboard's trainer does, under the same names."""
    list_checkpoints: bool = False
    """Its folder has rlboard's files, among them an index of its checkpoints."""
    choose_columns: bool = True
    """The user may say which key is its step, its seed and so on."""
    choose_return: bool = True


_BY_SOURCE = {
    "rlboard": Abilities(
        train=True,
        play=True,
        name_its_code=True,
        explain_metrics=True,
        list_checkpoints=True,
        choose_columns=False,
        choose_return=False,
    ),
    "start_run": Abilities(list_checkpoints=True, choose_columns=False),
}
_OF_OTHER_TOOLS = Abilities()


def abilities_of(source: str) -> Abilities:
    return _BY_SOURCE.get(source, _OF_OTHER_TOOLS)
