"""Saving a model whose classes come from `embedded.py`, so that it loads where rlboard is not installed."""

import io
from pathlib import Path
from typing import Any

from rlboard.trainer.sb3_zip import embedded
from rlboard.trainer.sb3_zip.architecture import EMBEDDED_MODULE


class _FromSource:
    """Stands in for a class while a model is saved. Loading runs `embedded.py`, which gives the class."""

    def __init__(self, name: str, expression: str, base: type | None = None) -> None:
        # SB3 writes an object's attributes beside its pickle, and `convert` reads this one.
        self.__module__ = EMBEDDED_MODULE
        self._name, self._expression, self._base = name, expression, base

    def __str__(self) -> str:
        return f"<class '{EMBEDDED_MODULE}.{self._name}'>"

    def __reduce__(self) -> tuple[Any, ...]:
        source = Path(embedded.__file__).read_text()
        namespace = {"__name__": EMBEDDED_MODULE, "source": source, "base": self._base}
        return eval, (f"exec(source, globals()) or {self._expression}", namespace)


def saved_bytes(model: Any) -> bytes:
    """The zip of `model.save`. The model cannot be used afterwards."""
    if model.policy_kwargs.get("features_extractor_class") is embedded.StandardizedInputs:
        name = embedded.StandardizedInputs.__name__
        model.policy_kwargs["features_extractor_class"] = _FromSource(name, name)
    makers = {"policy_class": embedded.policy_with_starts, "replay_buffer_class": embedded.buffer_with_starts}
    for attribute, maker in makers.items():
        made = getattr(model, attribute, None)
        if made is not None and made.__module__ == embedded.__name__:
            setattr(model, attribute, _FromSource(made.__name__, f"{maker.__name__}(base)", made.__base__))
    file = io.BytesIO()
    model.save(file)
    return file.getvalue()
