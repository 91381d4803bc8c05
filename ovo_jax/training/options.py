"""The arguments of `ovo_jax.train` and the flags of `ovo train`. It does not import JAX."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from ovo_jax.documents import Document
from ovo_jax.errors import InputError, make_unknown_choice_error
from ovo_jax.evaluation import SYMMETRIC_CONVENTIONS
from ovo_jax.files import PathLike
from ovo_jax.formats.spec import DEFAULT_READ_OPTIONS, ReadOptions
from ovo_jax.models import DEFAULT_MODEL, MODEL_REGISTRY
from ovo_jax.training.callbacks import Callback

if TYPE_CHECKING:
    from ovo_jax.debias import Debias

# A corpus name, a path, or a sequence of paths and Documents.
DataSource = PathLike | Sequence[PathLike | Document]
# Method names, an objective for every head, or a function from a head's class count to one.
DebiasChoice: TypeAlias = "str | Sequence[str] | Debias | Callable[[int], Debias]"

_MAX_SEED = 2**31 - 1
_FlagKind = Literal["string", "list", "integer", "float", "bool"]


class FlagSpec(NamedTuple):
    """The help text and the value syntax of an option's flag."""

    help: str
    kind: _FlagKind


def _describe_flag(help_text: str, kind: _FlagKind = "string") -> dict[str, FlagSpec]:
    return {"flag": FlagSpec(help_text, kind)}


@dataclasses.dataclass(frozen=True)
class TrainOptions:
    """What to train, and how. A field with a `FlagSpec` is also a flag, which its help describes.

    Raises:
        InputError: If a value is out of range.
    """

    data: DataSource | None = field(
        default=None,
        metadata=_describe_flag("A named corpus, a directory of train and dev files, or one file."),
    )
    _: dataclasses.KW_ONLY
    output: PathLike = field(metadata=_describe_flag("The run directory to write."))
    model: str | None = field(
        default=None,
        metadata=_describe_flag(
            f"One of {', '.join(MODEL_REGISTRY)}. By default, that of an existing --output or of "
            f"--init, or else {DEFAULT_MODEL}."
        ),
    )
    encoder: PathLike | None = field(
        default=None,
        metadata=_describe_flag("A Hugging Face Hub id or a directory, instead of the preset's."),
    )
    debias: "DebiasChoice | None" = field(
        default=None,
        metadata=_describe_flag(
            "none (default), ovo, or a list of cop, vop, stablenet, names, cfie, core."
        ),
    )
    preset: str | None = field(
        default=None,
        metadata=_describe_flag(
            "small (default on a CPU), base or paper (on an accelerator), or a recipe such as "
            "paper-scierc."
        ),
    )
    seed: int = field(
        default=0,
        metadata=_describe_flag("Seeds new weights, batch order, sampling and dropout.", "integer"),
    )
    config: Mapping[str, Any] | None = None
    train: DataSource | None = field(
        default=None,
        metadata=_describe_flag("Training files, instead of those of --data.", "list"),
    )
    dev: DataSource | None = field(
        default=None,
        metadata=_describe_flag("The file that selects the best epoch, or none to keep the last."),
    )
    distant: DataSource | None = field(
        default=None,
        metadata=_describe_flag("Distantly labeled files, on which kd trains its student.", "list"),
    )
    sources: PathLike | None = field(
        default=None,
        metadata=_describe_flag("A directory with a named corpus's files, instead of a download."),
    )
    stages: Sequence[str] | None = field(
        default=None,
        metadata=_describe_flag("The stages to train, such as relations. By default, all.", "list"),
    )
    init: PathLike | None = field(
        default=None, metadata=_describe_flag("A run to take the initial weights from.")
    )
    symmetric_labels: Sequence[str] | None = field(
        default=None, metadata=_describe_flag("Relations that have no direction, as A,B.", "list")
    )
    types: PathLike | None = field(
        default=None,
        metadata=_describe_flag("A SpERT types file that marks the symmetric relations."),
    )
    symmetric: str = field(
        default="once",
        metadata=_describe_flag(
            "How a symmetric relation is scored: directed (PURE), once in either order (SpERT), "
            "or twice in either order (PL-Marker)."
        ),
    )
    empty_documents: str | None = field(
        default=None,
        metadata=_describe_flag(
            "negative trains on documents without labels, and unlabeled omits them. It is required "
            "if they are many."
        ),
    )
    read_options: ReadOptions = DEFAULT_READ_OPTIONS
    checkpoint_minutes: float = field(
        default=3.0, metadata=_describe_flag("The minutes between checkpoints.", "float")
    )
    shard_weights: bool | None = field(
        default=None,
        metadata=_describe_flag(
            "Shard the weights across the devices. By default, only a large encoder's.", "bool"
        ),
    )
    callbacks: Sequence[Callback] = ()

    def __post_init__(self) -> None:
        if self.symmetric not in SYMMETRIC_CONVENTIONS:
            raise make_unknown_choice_error(
                "symmetric convention", self.symmetric, SYMMETRIC_CONVENTIONS
            )
        if not 0 <= self.seed <= _MAX_SEED:
            raise InputError(f"The seed must lie between 0 and {_MAX_SEED}, got {self.seed}.")
        if not self.checkpoint_minutes >= 0:  # NaN fails too.
            raise InputError(
                f"checkpoint_minutes must be at least 0, got {self.checkpoint_minutes}."
            )
        if not isinstance(self.callbacks, Sequence) or not all(
            isinstance(callback, Callback) for callback in self.callbacks
        ):
            raise InputError(
                f"callbacks must be a list of ovo_jax.Callback instances, got {self.callbacks!r}."
            )


def list_flags() -> list[tuple[str, Any, FlagSpec]]:
    """Returns the name, the default and the spec of each option that is a flag."""
    return [
        (option.name, getattr(TrainOptions, option.name, None), option.metadata["flag"])
        for option in dataclasses.fields(TrainOptions)
        if "flag" in option.metadata
    ]
