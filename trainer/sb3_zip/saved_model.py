"""What a zip of `model.save` holds, read without unpickling.

Its member `data` has the model's attributes as JSON. One that JSON cannot hold is an object with its pickle
under `:serialized:`, and its first level of items, as JSON or as text, beside that.
"""

import base64
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gymnasium import Space
from numpy.typing import NDArray
from torch import Tensor

from rlboard.errors import InvalidInput
from rlboard.pickle_opcodes import disassemble
from rlboard.trainer.sb3_zip.archives import read_member, reporting_damage
from rlboard.trainer.sb3_zip.pickled_values import array_of, items_of, space_of
from rlboard.trainer.sb3_zip.tensor_files import read_tensors

KIND = "a model of Stable-Baselines3"
PICKLE = ":serialized:"
EXPORT_MARK = "rlboard_policy_module"
"""An attribute of exported models: the module of SB3's class that their policy is or extends."""
_MAX_JSON_BYTES = 64 << 20

Observation = NDArray[Any] | dict[str, NDArray[Any]]


def observation_of(value: Any) -> Observation:
    """A pickled batch of observations: an array, or a dictionary of them."""
    items = items_of(value)
    return array_of(value) if items is None else {key: array_of(part) for key, part in items.items()}


@dataclass(frozen=True)
class SavedModel:
    """A model's attributes, as JSON, and its tensors."""

    path: Path
    attributes: dict[str, Any]
    policy: dict[str, Tensor]
    """The policy's `state_dict`."""
    variables: dict[str, Tensor]
    """Tensors outside the policy, such as SAC's `log_ent_coef`."""

    def refusal(self, cause: str) -> InvalidInput:
        return InvalidInput(str(self.path), cause)

    @property
    def policy_kwargs(self) -> dict[str, Any]:
        """A class among them is its text, such as "<class 'torch.nn.modules.activation.ReLU'>"."""
        saved = self.attributes.get("policy_kwargs") or {}
        return {name: value for name, value in saved.items() if not name.startswith(":")}

    def pickled(self, name: str) -> Any:
        """An attribute that JSON could not hold, as the opcodes of its pickle describe it."""
        return disassemble(base64.b64decode(self.attributes[name][PICKLE]))

    def space(self, name: str) -> Space[Any]:
        with reporting_damage(self.path, f"{KIND}, because of its {name}"):
            return space_of(self.pickled(name))

    def observation(self, name: str) -> Observation | None:
        """`_last_obs` or `_last_original_obs`, with a row for each environment."""
        return None if self.attributes.get(name) is None else observation_of(self.pickled(name))


def read_saved_model(path: Path) -> SavedModel:
    """Read a zip of `model.save`. Raises `InvalidInput` if it is damaged, too large, or something else."""
    with reporting_damage(path, KIND), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if "parameter_list" in names:
            raise InvalidInput(
                str(path), "is a model of the TensorFlow Stable-Baselines, and not of version 3"
            )
        if missing := [name for name in ("data", "policy.pth") if name not in names]:
            raise ValueError(f"it has no {missing[0]}, which model.save writes")
        attributes = json.loads(read_member(archive, "data", _MAX_JSON_BYTES))
        if not isinstance(attributes, dict):
            raise ValueError("its data is not a JSON object")
        variables = {}
        if "ent_coef" in attributes and "pytorch_variables.pth" in names:
            variables = read_tensors(read_member(archive, "pytorch_variables.pth"))
        return SavedModel(path, attributes, read_tensors(read_member(archive, "policy.pth")), variables)
