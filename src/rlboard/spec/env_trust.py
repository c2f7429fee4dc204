"""The trust policy: which modules, paths and wrappers an environment may be made with.

Specs arrive over HTTP and weights files are passed around, so they may name only the code and the files that
the owner has allowed. What the owner types on the command line may name anything.
"""

import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from rlboard.errors import InvalidInput
from rlboard.spec.env_spec import OPPONENT_FIELD, EnvSpec
from rlboard.spec.validation import quote, unknown
from rlboard.spec.wrappers import HARMLESS_WRAPPERS

_PATH_KEY = re.compile(r"(^|_)(file|filename|filepath|path|dir|directory|folder)s?$")
# highway-env imports the module that its `other_vehicles_type` names.
_CODE_KEY = re.compile(r"(^|_)(url|uri|module|entry_point|vehicles_type)s?$")
_LOADING_VALUE = re.compile(r"[/\\]|^~|^\.+$|^[\w.]+:[A-Za-z_][\w.-]*$|^[\w -]*(\.[\w-]+)*\.[A-Za-z]\w*$")
_URL_OR_ENTRY_POINT = re.compile(r"[\w.+-]+:")
_MODULE_AND_NAME = re.compile(r"\w[\w-]*(\.\w+)*:[\w./-]+")
_MAX_KWARG_DEPTH = 6
_MAX_KWARG_TEXT = 1000
_MAX_KWARG_KEY = 100
_MAX_WRAPPER_COUNT = 1024
"""The most frames, repeats, bins or pixels a side that a request may ask of a wrapper of Gymnasium's."""
_COUNTS = (
    "stack_size",
    "horizon",
    "skip",
    "frame_skip",
    "noop_max",
    "num_repeats",
    "delay",
    "bins",
    "shape",
    "screen_size",
)
_STACK_SIZES = {"FrameStackObservation": ("stack_size", 1), "HistoryWrapper": ("horizon", 2)}
"""The wrappers that stack observations: the argument that says how many, and its default."""
_SET_IT_IN_CODE = "set that argument in a module of your own, and give rlboard --import MODULE"
_UNUSABLE_WRAPPERS = {
    "Autoreset": "rlboard resets each episode itself; leave it out",
    **dict.fromkeys(
        ("TransformObservation", "TransformAction", "TransformReward"),
        "it takes a function, which a spec cannot hold; write a wrapper, and name it as module:Class",
    ),
}


class Text(NamedTuple):
    """A piece of text among the arguments of an environment or of a wrapper."""

    field: str
    value: str
    keys: tuple[str, ...]
    """The keys that lead to it, in lower case."""

    @property
    def may_load(self) -> bool:
        """Whether it looks like a path, a URL or a module, or is under a key that says so."""
        by_key = any(_PATH_KEY.search(key) or _CODE_KEY.search(key) for key in self.keys)
        return by_key or bool(_LOADING_VALUE.search(self.value))

    @property
    def is_code_or_url(self) -> bool:
        return any(map(_CODE_KEY.search, self.keys)) or bool(_URL_OR_ENTRY_POINT.match(self.value))


def texts_in(field: str, value: Any, keys: tuple[str, ...] = (), depth: int = 0) -> Iterator[Text]:
    """Yield the text in some arguments. Raises `InvalidInput` for anything but small JSON values."""
    if depth > _MAX_KWARG_DEPTH:
        raise InvalidInput(field, f"is nested more than {_MAX_KWARG_DEPTH} deep")
    match value:
        case None | bool():
            pass
        case int() | float():
            fits = abs(value) < 2**63 if isinstance(value, int) else math.isfinite(value)
            if not fits:
                raise InvalidInput(field, "should be a finite number that fits in 64 bits")
        case str():
            if len(value) > _MAX_KWARG_TEXT or not value.isprintable():
                raise InvalidInput(field, f"should be at most {_MAX_KWARG_TEXT} printable characters")
            yield Text(field, value, keys)
        case list():
            for position, item in enumerate(value):
                yield from texts_in(f"{field}.{position}", item, keys, depth + 1)
        case dict():
            for key, item in value.items():
                if not isinstance(key, str) or not key.isprintable() or len(key) > _MAX_KWARG_KEY:
                    usable = f"text of at most {_MAX_KWARG_KEY} printable characters"
                    raise InvalidInput(field, f"{quote(key)} is not a usable key, which is {usable}")
                if key.startswith(("/", "~", "../")) or Text(field, "", keys).may_load:
                    yield Text(field, key, ())
                yield from texts_in(f"{field}.{key}", item, (*keys, key.lower()), depth + 1)
        case _:
            raise InvalidInput(field, f"should be a plain JSON value, got {quote(value)}")


def texts_of(env: EnvSpec) -> list[Text]:
    """All the text among the arguments of an environment and of its wrappers."""
    texts = list(texts_in("env_kwargs", env.kwargs))
    for position, wrapper in enumerate(env.wrappers):
        # Gymnasium's harmless wrappers open nothing, and their text is the names of keys.
        found = list(texts_in(f"wrappers.{position}.kwargs", wrapper["kwargs"]))
        texts += [] if wrapper["name"] in HARMLESS_WRAPPERS else found
    return texts


def module_of_import(argument: str) -> str:
    """The name of the module that a value of `--import` stands for."""
    return Path(argument).stem if argument.endswith(".py") else argument


def _check_env_arguments(kwargs: dict[str, Any]) -> None:
    limit = kwargs.get("max_episode_steps")
    if limit is not None and (type(limit) is not int or limit < 1):
        cause = f"should be a whole number above 0, got {quote(limit)}"
        raise InvalidInput("env_kwargs.max_episode_steps", cause)
    if kwargs.get("render_mode") is not None:
        raise InvalidInput("env_kwargs.render_mode", "training has no screen to draw on; leave it out")


def _check_stacked_frames(wrappers: Iterable[dict[str, Any]]) -> None:
    """Refuse stacks of stacks, whose sizes multiply: three of them could take all of the memory."""
    frames = 1
    for position, wrapper in enumerate(wrappers):
        if wrapper["name"] not in _STACK_SIZES:
            continue
        argument, default = _STACK_SIZES[wrapper["name"]]
        if isinstance(size := wrapper["kwargs"].get(argument, default), int):
            frames *= size
            if frames > _MAX_WRAPPER_COUNT:
                cause = f"makes {frames:,} frames with the inner stacks; the limit is {_MAX_WRAPPER_COUNT:,}"
                raise InvalidInput(f"wrappers.{position}.kwargs.{argument}", cause)


@dataclass(frozen=True)
class TrustPolicy:
    """Decides whether an environment may be made. Whoever makes one passes the policy for its source."""

    modules: tuple[str, ...] = ()
    """The modules whose classes and functions may be named."""
    paths: tuple[str, ...] = ()
    """The real paths of the folders, or files, that arguments may name."""
    private: str | None = None
    """A folder that stays closed even if it is under one of `paths`: the data folder, with its token."""
    typed: tuple[str, ...] = ()
    """The names of the `env_kwargs` that the owner gave in person, which may name anything."""
    is_owner: bool = False
    """Whether the whole spec is the owner's own."""

    @classmethod
    def allowing(
        cls,
        imports: Iterable[str] = (),
        paths: Iterable[str | os.PathLike[str]] = (),
        data: Path | None = None,
    ) -> Self:
        """The policy for these values of `--import` and `--allow-path`."""
        real_paths = tuple(os.path.realpath(os.path.expanduser(path)) for path in paths)
        private = os.path.realpath(data) if data else None
        return cls(tuple(map(module_of_import, imports)), real_paths, private)

    def check(self, env: EnvSpec) -> None:
        """Raise `InvalidInput` if the id, the arguments or the wrappers are not allowed."""
        if ":" in env.id:
            self.check_name("env", env.id)
        if env.opponent is not None:
            self.check_name(OPPONENT_FIELD, env.opponent)
        for position, wrapper in enumerate(env.wrappers):
            self._check_wrapper(f"wrappers.{position}", wrapper["name"], wrapper["kwargs"])
        if not self.is_owner:
            _check_stacked_frames(env.wrappers)
        for text in texts_of(env):
            self._check_text(text)
        _check_env_arguments(env.kwargs)

    def check_values(self, field: str, values: Any) -> None:
        """Raise unless these could be arguments of an environment. The options of `reset` reach it too."""
        for text in texts_in(field, values):
            self._check_text(text)

    def check_name(self, field: str, name: str) -> None:
        """Raise unless `name` is `module:Class` or `module:function`, in a module that is allowed."""
        module = name.partition(":")[0]
        if not _MODULE_AND_NAME.fullmatch(name) or module.endswith(".py"):
            example = "as in shop:ShopEnv for shop.py, or envs.shop:ShopEnv for envs/shop.py"
            raise InvalidInput(field, f"{quote(name)} should be module:Class or module:function, {example}")
        if not self.is_owner and module not in self.modules:
            kind = "module:Env" if field == "env" else "module:Class"
            cause = f"{quote(name)} is a {kind} name, and would import a module that has not been allowed"
            raise InvalidInput(field, f"{cause}; if you trust it, give rlboard --import {module}")

    def allows_path(self, path: str | os.PathLike[str]) -> bool:
        """Whether a path leads to an allowed place, once links and `..` have been followed."""
        if self.is_owner:
            return True
        # The system follows a link before the `..` after it, but a program may drop the pair first.
        for real in (Path(os.path.realpath(path)), Path(os.path.realpath(os.path.abspath(path)))):
            is_private = self.private is not None and real.is_relative_to(self.private)
            if is_private or not any(map(real.is_relative_to, self.paths)):
                return False
        return True

    def vouches_for(self, text: Text) -> bool:
        """Whether the owner wrote this text."""
        return self.is_owner or any(f"{text.field}.".startswith(f"env_kwargs.{name}.") for name in self.typed)

    def refusal_of_path(self, text: Text) -> InvalidInput:
        where = "and is outside the allowed folders" if self.paths else "and no folder is allowed"
        advice = "to allow its folder, give rlboard --allow-path DIR"
        return InvalidInput(
            text.field, f"{quote(text.value)} may name a file or code to load, {where}; {advice}"
        )

    def _check_text(self, text: Text) -> None:
        # A plain word is a path too, if there is such a file, or if it is the data folder's name.
        is_data_folder = os.path.isdir(text.value) and os.path.realpath(text.value) == self.private
        if self.vouches_for(text) or not (text.may_load or is_data_folder or os.path.isfile(text.value)):
            return
        if text.is_code_or_url:
            cause = f"{quote(text.value)} may name a file or code to load"
            raise InvalidInput(text.field, f"{cause}; {_SET_IT_IN_CODE}")
        if text.value.startswith("~") or not self.allows_path(text.value):
            raise self.refusal_of_path(text)
        if not os.path.exists(text.value):
            raise InvalidInput(text.field, f"there is no such file or folder: {os.path.abspath(text.value)}")

    def _check_wrapper(self, field: str, name: str, kwargs: dict[str, Any]) -> None:
        if ":" in name:
            self.check_name(f"{field}.name", name)
            return
        if name in _UNUSABLE_WRAPPERS:
            raise InvalidInput(f"{field}.name", f"{name} cannot be used: {_UNUSABLE_WRAPPERS[name]}")
        if self.is_owner:
            return
        if name not in HARMLESS_WRAPPERS:
            allowed = "only Gymnasium's wrappers that touch no file are allowed, and your own as module:Class"
            raise InvalidInput(f"{field}.name", f"{unknown('wrapper', name, HARMLESS_WRAPPERS)}; {allowed}")
        for key in () if name == "ReshapeObservation" else kwargs.keys() & _COUNTS:
            counts = kwargs[key] if isinstance(kwargs[key], list) else [kwargs[key]]
            if any(isinstance(count, int | float) and count > _MAX_WRAPPER_COUNT for count in counts):
                raise InvalidInput(f"{field}.kwargs.{key}", f"should be at most {_MAX_WRAPPER_COUNT:,}")


UNTRUSTED = TrustPolicy()
"""Allows only registered ids, plain arguments and Gymnasium's harmless wrappers."""
OWNER = TrustPolicy(is_owner=True)
"""Allows any module and path. It is for the owner's own command line, and for the runs that were accepted."""


def needs_trust(env: EnvSpec) -> bool:
    """Whether the environment names a module, a path or a wrapper that not everyone may name."""
    has_other_wrappers = any(wrapper["name"] not in HARMLESS_WRAPPERS for wrapper in env.wrappers)
    has_paths = any(text.may_load or os.path.isfile(text.value) for text in texts_of(env))
    return bool(env.named_modules) or has_other_wrappers or has_paths


def imports_beside(env: EnvSpec, imports: Iterable[str]) -> list[str]:
    """The values of `--import` that are to be imported for a stored run, which may be of another project.

    Those that have the name of a module of the run's are left out.
    """
    named = {name.partition(":")[0] for name in env.named_modules.values()}
    return [module for module in imports if module_of_import(module) not in named]
