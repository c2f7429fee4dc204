"""Reading the Zoo's YAML as data: a whole file, one pasted entry, or a trained agent's `config.yml`."""

import re
import textwrap
from typing import Any

import yaml

from rlboard.errors import InvalidInput
from rlboard.spec.files import MAX_YAML_SPEC_BYTES, check_size, count_written_values, load_yaml
from rlboard.zoo.defaults import KNOWN_KEYS
from rlboard.zoo.expressions import Code, read_expression

Entry = dict[str, Any]

_PYTHON = "tag:yaml.org,2002:python/"
_MOST_DIGITS = 100
_MISSING_ANCHOR = re.compile(r"found undefined alias '([^']*)'")
_FIRST_SETTING = re.compile(r"\w+:[ \t]+[^\s&#].*\n( +)(?=\S)")
_EXAMPLE = "such as `CartPole-v1:` and, indented below it, `n_timesteps: 100000`"


class _ZooLoader(yaml.SafeLoader):
    """Reads Python's tags without building what they name."""

    def construct_ordered_dict(self, node: yaml.SequenceNode) -> dict[Any, Any]:
        (pairs,) = self.construct_sequence(node, deep=True)
        return dict(pairs)

    def construct_whole_number(self, node: yaml.ScalarNode) -> int:
        if len(node.value) > _MOST_DIGITS:
            raise ValueError(f"a number has more than {_MOST_DIGITS} digits")
        return int(self.construct_yaml_int(node))

    def construct_tuple(self, node: yaml.SequenceNode) -> list[Any]:
        return self.construct_sequence(node, deep=True)

    def construct_name(self, name: str, node: yaml.Node) -> Code:
        return Code(name)

    def construct_other(self, node: yaml.Node) -> Code:
        return Code(node.tag.replace("tag:yaml.org,2002:", "!!"))


_ZooLoader.add_constructor("tag:yaml.org,2002:int", _ZooLoader.construct_whole_number)
_ZooLoader.add_constructor(f"{_PYTHON}tuple", _ZooLoader.construct_tuple)
_ZooLoader.add_constructor(
    f"{_PYTHON}object/apply:collections.OrderedDict", _ZooLoader.construct_ordered_dict
)
_ZooLoader.add_multi_constructor(f"{_PYTHON}name:", _ZooLoader.construct_name)
_ZooLoader.add_constructor(None, _ZooLoader.construct_other)


def read_entries(text: str) -> dict[str | None, Entry]:
    """The entries by their headings. One that came without a heading is under None."""
    if len(text) > MAX_YAML_SPEC_BYTES:
        raise InvalidInput("zoo", f"has more than the limit of {MAX_YAML_SPEC_BYTES >> 10:,} kB")
    document = _parse(textwrap.dedent(text.removeprefix("\ufeff").replace("\r\n", "\n")))
    if not isinstance(document, dict) or not document:
        raise InvalidInput("zoo", f"should hold an entry of the Zoo's, {_EXAMPLE}")
    if {"algo", "env", "log_folder"} <= document.keys():
        raise InvalidInput("zoo", "is an args.yml, with the command's options; give the config.yml beside it")
    if not all(str(key).isprintable() for key in document):
        raise InvalidInput("zoo", "has a heading or a name with characters that cannot be printed")
    headed = {str(key): value for key, value in document.items() if key not in KNOWN_KEYS}
    entries = {key: value for key, value in headed.items() if isinstance(value, dict)}
    if len(headed) == len(document) and entries:
        return {key: _with_text_keys(entry) for key, entry in entries.items()}
    if len(headed) == len(document):
        raise InvalidInput("zoo", f"has none of the Zoo's settings; it should hold an entry, {_EXAMPLE}")
    if mixed := [key for key, entry in entries.items() if {"n_timesteps", "policy"} & entry.keys()]:
        cause = f"has settings under no heading, beside the entry {mixed[0]}; check the indentation"
        raise InvalidInput("zoo", cause)
    first, *_ = document
    if first in headed and document[first] is None:
        # The lines below the heading have lost their indentation.
        return {str(first): _with_text_keys({key: document[key] for key in document if key != first})}
    return {None: _with_text_keys(document)}


def _with_text_keys(entry: dict[Any, Any]) -> Entry:
    return {str(key): value for key, value in entry.items()}


def _parse(text: str) -> Any:
    if text.lstrip().startswith(("OrderedDict(", "dict(")):
        # As the Zoo prints an entry, and as its agents' model cards show it.
        return read_expression(text)
    try:
        return _load(text)
    except InvalidInput:
        # A selection that starts at the first setting leaves out that line's indentation.
        if found := _FIRST_SETTING.match(text):
            return _load(found[1] + text)
        raise


def _load(text: str) -> Any:
    try:
        count_written_values(text)
        document = load_yaml(text, _ZooLoader)
        check_size(document)
    except RecursionError:
        raise InvalidInput("zoo", "is nested too deeply") from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        # PyYAML raises these for a value that does not fit its tag, such as `!!bool 3`.
        if found := _MISSING_ANCHOR.search(str(error)):
            cause = f"uses *{found[1]}; also give the entry that defines &{found[1]}, or the whole file"
            raise InvalidInput("zoo", cause) from None
        raise InvalidInput("zoo", f"cannot be read as YAML: {' '.join(str(error).split())[:300]}") from None
    return document
