"""The model registry. Its keys are the values of `--model`, and are stored in run directories.

Importing this package, or listing the registry's keys, does not import JAX.
"""

import collections
import pkgutil
from collections.abc import MutableMapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ovo_jax.models.interface import ModelSpec


class _LazyRegistry(collections.UserDict):
    """A value is a spec, or its `module:attribute` under this package, imported on first access."""

    def __getitem__(self, name: str) -> "ModelSpec":
        entry = self.data[name]
        return pkgutil.resolve_name(f"{__name__}.{entry}") if isinstance(entry, str) else entry


DEFAULT_MODEL = "onepass"
MODEL_REGISTRY: MutableMapping[str, "ModelSpec"] = _LazyRegistry(
    {
        "onepass": "onepass:MODEL_SPEC",
        "plmarker": "plmarker:MODEL_SPEC",
        "pure": "pure:MODEL_SPEC",
        "pure_approx": "pure:APPROXIMATE_MODEL_SPEC",
        "spert": "spert:MODEL_SPEC",
        "spert_pl": "spert:TAGGED_MODEL_SPEC",
        "atlop": "document.atlop:MODEL_SPEC",
        "docunet": "document.docunet:MODEL_SPEC",
        "eider": "document.eider:MODEL_SPEC",
        "kd": "document.kd:MODEL_SPEC",
    }
)
