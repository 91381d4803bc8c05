"""Usage: ovo select --run=RUN FILE|DIR... --count=N --output=FILE [--to=FORMAT] [--exclude=FILE]

Chooses the texts that are most worth annotating: those that the run is uncertain about, with words
that the annotated texts lack. Near-duplicates are skipped, and so are the texts that the run was
trained on, unless a model labeled them. The output has the run's predictions, best text first.
"""

import itertools
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import tqdm
from absl import flags
from msgspec.structs import replace

from ovo_jax import corpora
from ovo_jax.annotation.selection import CandidatePool
from ovo_jax.cli import shared
from ovo_jax.cli.shared import output_flags, text_flags
from ovo_jax.corpora import layout
from ovo_jax.corpora.writing import write_corpus
from ovo_jax.documents import Document
from ovo_jax.documents.segmentation import restore_segmentation
from ovo_jax.errors import InputError
from ovo_jax.formats import inputs
from ovo_jax.formats.schema_file import AnnotationSchema, read_schema
from ovo_jax.formats.spec import ReadOptions
from ovo_jax.formats.spool import open_spool

if TYPE_CHECKING:
    from ovo_jax.inference.extractor import Extractor

logger = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    flags.DEFINE_string("run", None, "The run directory, or its Hub id.", flag_values=values)
    flags.DEFINE_integer(
        "count", None, "The number of documents to select.", lower_bound=1, flag_values=values
    )
    flags.DEFINE_multi_string(
        "exclude",
        None,
        "Files of texts that are annotated or assigned, as A,B. It may be repeated.",
        flag_values=values,
    )
    flags.DEFINE_string(
        "schema", None, "A schema file, with the labels to offer in the tool.", flag_values=values
    )
    output_flags.define_output_flags(values, output_flags.REVIEW_FORMATS, "native")
    shared.define_entity_source_flags(values)
    text_flags.define_text_flags(values)
    shared.define_reader_flags(values)


def run_command(values: flags.FlagValues, arguments: list[str]) -> None:
    """Selects among the files and directories in `arguments`, as the flags in `values` specify."""
    from ovo_jax.runs import list_run_files

    shared.validate_arguments(values, arguments, "run", "count", "output", takes_files=True)
    if not arguments:
        raise InputError("Pass the files or directories to select from.")
    excluded_paths = [
        Path(name)
        for value in values.exclude or ()
        for name in ([value] if Path(value).exists() else filter(None, value.split(",")))
    ]
    paths = inputs.expand_input_paths(arguments, text_column=values.text_column)
    protected_paths = map(str, [*excluded_paths, *list_run_files(values.run)])
    spec = output_flags.resolve_output_format(values, [*paths, *protected_paths, values.schema])
    schema = read_schema(values.schema) if values.schema else AnnotationSchema()
    excluded = [d for path in excluded_paths for d in _iter_excluded_documents(values, path)]
    extractor = shared.load_extractor(values)
    if values.gold_entities or extractor.needs_entities:
        paths = inputs.expand_input_paths(
            arguments, with_entities=True, text_column=values.text_column
        )

    pool = CandidatePool()
    pool.add_annotated_texts(document.text for document in excluded)
    documents = text_flags.iter_text_documents(values, paths)
    candidates, originals = itertools.tee(_iter_candidates(documents, excluded, extractor, pool))
    predictions = extractor(candidates, gold_entities=values.gold_entities)
    with open_spool() as spool:
        interval = 1 if sys.stderr.isatty() else 30
        for document in tqdm.tqdm(predictions, unit=" documents", delay=5, mininterval=interval):
            pool.add_candidate(document)
            spool.append(restore_segmentation(document, next(originals)))
        selected = dict.fromkeys(itertools.islice(pool.iter_selection(), values.count))
        selected |= {index: document for index, document in enumerate(spool) if index in selected}
        logger.info(
            "Selected %d of %d new documents, and skipped %d near-duplicates.",
            *(len(selected), len(spool), pool.duplicate_count),
        )
    if not selected:
        raise InputError("Every text is blank, annotated, excluded or a near-duplicate of one.")
    if len(selected) < values.count:
        logger.warning("There are fewer candidates than --count=%d.", values.count)
    schema = schema.add_labels(replace(extractor.schema, entities=extractor.entity_labels))
    # A prediction that the tool cannot show is reported, and must not prevent the annotation.
    write_corpus(
        Path(values.output),
        filter(None, selected.values()),
        spec,
        schema,
        drop=True,
        overwrite=values.overwrite,
    )


def _iter_excluded_documents(values: flags.FlagValues, path: Path) -> Iterator[Document]:
    """Includes the tasks that nobody has annotated yet."""
    if layout.holds_plain_texts(path):
        paths = inputs.expand_input_paths([str(path)], text_column=values.text_column)
        return text_flags.iter_text_documents(values, paths)
    items = corpora.iter_path_documents(path, ReadOptions(keep_unannotated=True))
    return (document for _, document in items)


def _iter_candidates(
    documents: Iterator[Document],
    excluded: list[Document],
    extractor: "Extractor",
    pool: CandidatePool,
) -> Iterator[Document]:
    """Omits the excluded texts and the run's gold texts, and adds the latter to `pool`."""
    from ovo_jax.runs.held_out import SplitRecord, compute_text_digest

    record = extractor.run.split_record or SplitRecord()
    gold_digests = (record.train | record.held_out).difference(*record.model_labeled.values())
    excluded_digests = set(map(compute_text_digest, excluded))
    for document in documents:
        if (digest := compute_text_digest(document)) in excluded_digests:
            continue
        if digest in gold_digests:
            pool.add_annotated_texts([document.text])
        else:
            yield document
