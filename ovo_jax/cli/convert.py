"""Usage: ovo convert FILE|DIR... --to=FORMAT --output=PATH [--schema=FILE] [FLAGS]

Writes the documents in another format, and reports what that cannot represent. If this includes
entities or relations, nothing is written without --drop. A DIR is a brat directory, or holds the
files of one split, or plain texts. For an annotation tool, texts become tasks, and a model's labels
become pre-annotations. An existing output is replaced only if that loses no annotation, or with
--overwrite.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

from ovo_jax import corpora
from ovo_jax.cli import shared
from ovo_jax.cli.shared import output_flags, text_flags
from ovo_jax.corpora import layout
from ovo_jax.corpora.writing import write_corpus
from ovo_jax.documents import Document
from ovo_jax.errors import InputError
from ovo_jax.formats import inputs, registry, review
from ovo_jax.formats.schema_file import AnnotationSchema, read_schema


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    output_flags.define_output_flags(values, registry.WRITABLE_FORMATS, default_format=None)
    flags.DEFINE_string(
        "schema", None, "A schema file, with the labels to offer in the tool.", flag_values=values
    )
    flags.DEFINE_bool(
        "drop", False, "Omit the labels that the format cannot represent.", flag_values=values
    )
    flags.DEFINE_bool(
        "reviewed", False, "A person checked all labels, so they are gold.", flag_values=values
    )
    text_flags.define_text_flags(values)
    shared.define_reader_flags(values)


def run_command(values: flags.FlagValues, arguments: list[str]) -> None:
    """Converts the files and directories in `arguments`, as the flags in `values` specify."""
    shared.validate_arguments(values, arguments, "to", "output", takes_files=True)
    if not arguments:
        raise InputError("Pass the files or directories to convert.")
    sources = list(map(Path, arguments))
    text_paths = {
        source: inputs.expand_input_paths([str(source)], text_column=values.text_column)
        for source in sources
        if not values.format and layout.holds_plain_texts(source)
    }
    input_paths = [*arguments, *(path for paths in text_paths.values() for path in paths)]
    spec = output_flags.resolve_output_format(values, [*input_paths, values.schema])
    _require_one_split([source for source in sources if source not in text_paths])

    def iter_documents() -> Iterator[Document]:
        for source in sources:
            if source in text_paths:
                yield from text_flags.iter_text_documents(values, text_paths[source])
            else:
                items = corpora.iter_path_documents(source, shared.get_read_options(values))
                yield from (document for _, document in items)

    write_corpus(
        Path(values.output),
        map(review.mark_reviewed, iter_documents()) if values.reviewed else iter_documents(),
        spec,
        read_schema(values.schema) if values.schema else AnnotationSchema(),
        symmetric_labels=[label for s in sources for label in corpora.find_symmetric_labels(s)],
        drop=values.drop,
        overwrite=values.overwrite,
    )


def _require_one_split(sources: Sequence[Path]) -> None:
    """The output would mix training and test data."""
    for source in filter(Path.is_dir, sources):
        if len(splits := layout.scan_directory(source).splits) > 1:
            raise InputError(
                f"{source} has several splits ({', '.join(splits)}). Convert them one at a time."
            )
