"""The flags of every command that reads plain texts and tables."""

from collections.abc import Iterator, Sequence

from absl import flags
from msgspec.structs import replace

from ovo_jax.cli.shared.reader_flags import get_read_options
from ovo_jax.documents import Document
from ovo_jax.errors import InputError
from ovo_jax.formats import inputs
from ovo_jax.formats.json_records import ErrorHandler


def define_text_flags(values: flags.FlagValues) -> None:
    """Defines --lines, --text_column and --id_column in `values`."""
    flags.DEFINE_bool("lines", False, "Each line of a text is a document.", flag_values=values)
    flags.DEFINE_string("text_column", None, "The text column of a CSV or TSV.", flag_values=values)
    flags.DEFINE_string("id_column", None, "The id column of a CSV or TSV.", flag_values=values)


def iter_text_documents(
    values: flags.FlagValues, paths: Sequence[str], on_error: ErrorHandler | None = None
) -> Iterator[Document]:
    """Reads inputs lazily.

    Args:
        values: Parsed flags, with those of `define_text_flags` and `define_reader_flags`.
        paths: A result of `inputs.expand_input_paths`.
        on_error: Receives the error of each invalid record or file. By default, --skip_invalid
            decides whether it is raised.

    Yields:
        Every document, annotated or not.
    """
    options = get_read_options(values)
    options = replace(options, keep_unannotated=True, on_error=on_error or options.on_error)
    for path in paths:
        try:
            yield from inputs.iter_input_documents(
                path,
                by_line=values.lines,
                text_column=values.text_column,
                id_column=values.id_column,
                options=options,
            )
        except InputError as error:
            options.on_error(error)
