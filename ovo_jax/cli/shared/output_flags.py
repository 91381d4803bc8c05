"""The flags of the commands that write documents in a chosen format."""

from collections.abc import Iterable, Sequence

from absl import flags

from ovo_jax import files
from ovo_jax.cli.shared.validation import validate_output_path
from ovo_jax.formats import registry
from ovo_jax.formats.spec import FormatSpec

# The formats in which a model's labels stay distinct from gold labels.
REVIEW_FORMATS = ("native", "label_studio", "doccano", "brat")


def define_output_flags(
    values: flags.FlagValues, format_names: Sequence[str], default_format: str | None
) -> None:
    """Defines --output, --overwrite, and --to with `format_names` and `default_format`."""
    description = f"One of {', '.join(format_names)}."
    flags.DEFINE_enum("to", default_format, format_names, description, flag_values=values)
    flags.DEFINE_string(
        "output", None, "The file to write; for brat, a new directory.", flag_values=values
    )
    flags.DEFINE_bool(
        "overwrite", False, "Replace an output file that holds annotations.", flag_values=values
    )


def resolve_output_format(
    values: flags.FlagValues, input_paths: Iterable[files.PathLike | None]
) -> FormatSpec:
    """Validates --output for the format of --to.

    Args:
        values: Parsed flags, with those of `define_output_flags`.
        input_paths: The files that the output must not replace. None is ignored.

    Returns:
        The format.

    Raises:
        InputError: If --output cannot be written, or is an input.
    """
    spec = registry.get_format_spec(values.to, writable=True)
    if spec.directory_layout is not None:
        files.require_new_directory(values.output)
    else:
        validate_output_path(values.output, filter(None, input_paths), spec.suffixes)
    files.require_writable(values.output)
    return spec
