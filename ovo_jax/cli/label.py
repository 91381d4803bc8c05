"""Usage: ovo label FILE|DIR... --schema=FILE --endpoint=URL --language_model=NAME --output=FILE

Labels texts with a language model at an OpenAI-compatible endpoint. The texts are sent to that
endpoint and nowhere else. Responses are cached, so the same command resumes. An API key is read
from OVO_API_KEY. The output is marked as model-labeled.
"""

import functools
import logging
from pathlib import Path

from absl import flags

from ovo_jax import corpora
from ovo_jax.annotation import labeling
from ovo_jax.cli import shared
from ovo_jax.cli.shared import output_flags, text_flags
from ovo_jax.corpora.writing import write_corpus
from ovo_jax.errors import InputError
from ovo_jax.formats import inputs
from ovo_jax.formats.conversion import Conversion
from ovo_jax.formats.schema_file import read_schema
from ovo_jax.llm.client import ChatClient

logger = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    define_string = functools.partial(flags.DEFINE_string, flag_values=values)
    define_count = functools.partial(flags.DEFINE_integer, lower_bound=1, flag_values=values)
    define_string("schema", None, "A YAML or JSON file that describes the labels.")
    define_string("examples", None, "A few annotated documents, which every request contains.")
    define_string("endpoint", None, "An OpenAI-compatible URL, such as http://localhost:8080/v1.")
    define_string("language_model", None, "The model's name at --endpoint.")
    output_flags.define_output_flags(values, output_flags.REVIEW_FORMATS, "native")
    define_string("cache", None, "The response cache. By default, .NAME.cache beside the output.")
    define_count("parallel", 4, "The maximum number of concurrent requests.")
    define_count("max_tokens", 4096, "The maximum length of a response.")
    define_count(
        "passage_characters",
        labeling.DEFAULT_PASSAGE_CHARACTERS,
        "The length of text in one request. No relation joins two passages.",
    )
    text_flags.define_text_flags(values)
    shared.define_reader_flags(values)


def run_command(values: flags.FlagValues, arguments: list[str]) -> None:
    """Labels the files and directories in `arguments`, as the flags in `values` specify."""
    required_flags = "schema", "endpoint", "language_model", "output"
    shared.validate_arguments(values, arguments, *required_flags, takes_files=True)
    if not arguments:
        raise InputError("Pass the files or directories to label.")
    output = Path(values.output).absolute()
    cache_path = values.cache or output.with_name(f".{output.name}.cache")
    paths = inputs.expand_input_paths(arguments, text_column=values.text_column)
    spec = output_flags.resolve_output_format(values, [*paths, values.schema, values.examples])
    schema = read_schema(values.schema)
    Conversion(spec, drop=False).require_supported_labels(schema)
    examples = corpora.read_path(values.examples) if values.examples else []
    # A schema or examples in an input directory are not texts to label.
    other_paths = {Path(path).resolve() for path in (values.schema, values.examples) if path}
    paths = [p for p in paths if p in arguments or Path(p).resolve() not in other_paths]
    documents = list(text_flags.iter_text_documents(values, paths))
    client = ChatClient(
        values.endpoint, values.language_model, cache_path, values.parallel, values.max_tokens
    )
    try:
        result = labeling.label_documents(
            client, documents, schema, examples, values.passage_characters
        )
    finally:
        if client.usage.request_count or client.usage.cached_count:
            logger.info("%s", client.usage.format_summary())

    _log_result(result)
    if result.documents or not result.errors:
        write_corpus(
            Path(values.output), result.documents, spec, schema, overwrite=values.overwrite
        )
    if result.errors and not (values.skip_invalid and result.documents):
        raise InputError(
            f"{len(result.errors):,} of {len(documents):,} documents, named above, are not "
            "labeled. The same command retries only their failed requests."
        )


def _log_result(result: labeling.LabelingResult) -> None:
    for message in result.errors:
        logger.warning("Skipped %s", message)
    logger.info(
        "Labeled %d documents with %d entities and %d relations.",
        len(result.documents),
        sum(len(document.entities or ()) for document in result.documents),
        sum(len(document.relations or ()) for document in result.documents),
    )
    if counts := result.dropped_counts.most_common():
        logger.warning("Dropped %s.", ", ".join(f"{count:,} {reason}" for reason, count in counts))
