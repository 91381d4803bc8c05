"""A job's training, dev and distant documents, read and validated before anything compiles."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ovo_jax import corpora, evaluation
from ovo_jax.corpora import model_labels
from ovo_jax.documents import Document, Schema, match_label_case
from ovo_jax.documents.model_input import copy_segmentation, fit_segmentation, segment_model_input
from ovo_jax.documents.pos_tagging import add_pos_tags
from ovo_jax.documents.segmentation import segment_document
from ovo_jax.errors import InputError
from ovo_jax.files import PathLike
from ovo_jax.formats.spec import DEFAULT_READ_OPTIONS, ReadOptions
from ovo_jax.runs import Run, held_out
from ovo_jax.runs.held_out import SplitRecord
from ovo_jax.training.options import DataSource
from ovo_jax.training.transfer import merge_schemas

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class DatasetSplits:
    """Segmented documents and their labels.

    Attributes:
        train: The training documents, with words that are split at their entities' boundaries.
        dev: The dev documents, with words that do not depend on their labels.
        distant: The distantly labeled documents, segmented like `train`.
        original_train: The training documents, segmented like `dev`.
        schema: The labels of `train` and `distant`, and those of the run of `--init`.
        sha256: A digest of the documents as they were read.
        record: The digests of the training and held-out texts.
    """

    train: list[Document]
    dev: list[Document]
    distant: list[Document]
    original_train: list[Document]
    schema: Schema
    sha256: str
    record: SplitRecord


def load_splits(
    data: DataSource | None = None,
    *,
    train: DataSource | None = None,
    dev: DataSource | None = None,
    distant: DataSource | None = None,
    sources: PathLike | None = None,
    symmetric_labels: Sequence[str] | None = None,
    types: PathLike | None = None,
    empty_documents: str | None = None,
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
    add_tags: bool = False,
    read_distant_split: bool = False,
    source_run: Run | None = None,
    resumed_run: Run | None = None,
) -> DatasetSplits:
    """Reads and segments a job's documents.

    Args:
        data: A corpus name, a directory of splits, or the training documents or files.
        train: Replaces the train split of `data`.
        dev: Replaces its dev split, or "none". If neither exists, dev is held out of train.
        distant: Replaces its distant split.
        sources: A directory with a named corpus's files.
        symmetric_labels: The relations without a direction, instead of the corpus's.
        types: A SpERT types file that marks those relations.
        empty_documents: The value of `--empty_documents`.
        read_options: How the files are read.
        add_tags: Whether to add part-of-speech tags.
        read_distant_split: Whether the distant split of `data` is used.
        source_run: The run of `--init`. Its labels are kept, and its texts are never held out.
        resumed_run: The existing output run, whose segmentation and held-out texts are kept.

    Raises:
        InputError: If a file is unreadable, or the documents are invalid or unlabeled.
    """
    corpus = None
    if isinstance(data, str | os.PathLike):
        corpus = corpora.resolve_corpus(data, sources=sources, read_options=read_options)
    elif train is None:
        train = data
    data_directory = Path(corpus.name) if corpus and Path(corpus.name).is_dir() else None
    if empty_documents is None and resumed_run:
        # The data digest tells whether the run began with the empty documents.
        empty_documents = "negative"

    def read_split(name: str, source: DataSource | None) -> list[Document] | None:
        if source is not None:
            documents = _read_documents(source, data_directory, read_options)
            documents = model_labels.resolve_model_labels(documents, name)
        elif corpus and name in {"train", *corpus.splits}:
            documents = corpus.read(name)  # It explains a missing train split.
        else:
            return None
        return corpora.resolve_empty_documents(documents, empty_documents)

    if (train_documents := read_split("train", train)) is None:
        raise InputError("Name the training data with --data or --train.")
    evaluation.require_labels(train_documents)
    distant_documents: list[Document] = []
    if distant is not None or read_distant_split:
        distant_documents = read_split("distant", distant) or []
    schema = _build_schema(train_documents + distant_documents)
    if source_run:
        schema = merge_schemas((resumed_run or source_run).manifest.recipe.schema, schema)
    symmetric = corpora.resolve_symmetric_labels(
        schema.relations,
        named=symmetric_labels,
        types=types,
        default=corpus.symmetric_labels if corpus else _find_symmetric_labels(train),
    )

    dev_documents = [] if isinstance(dev, str) and dev.lower() == "none" else read_split("dev", dev)
    train_documents, dev_documents, record = _resolve_dev_split(
        train_documents, dev_documents, source_run, resumed_run
    )
    model_labeled = _find_model_labeled(
        train_documents + dev_documents, distant_documents, source_run
    )
    splits = [train_documents, dev_documents, distant_documents]
    if resumed_run:
        schema = copy_segmentation(schema, resumed_run.manifest.recipe.schema)
    else:
        schema = merge_schemas(schema, fit_segmentation(schema, train_documents))
    original_train, dev_documents, distant_documents = (
        [segment_model_input(document, schema) for document in split] for split in splits
    )
    train_documents, distant_documents = (
        [segment_document(document, fit_entities=True) for document in split]
        for split in (original_train, distant_documents)
    )
    tags: set[str] = set()
    if add_tags:
        train_documents, dev_documents = add_pos_tags(train_documents), add_pos_tags(dev_documents)
        tags.update(tag for document in train_documents for tag in document.tags or ())
    return DatasetSplits(
        train=train_documents,
        dev=dev_documents,
        distant=distant_documents,
        original_train=original_train,
        schema=merge_schemas(schema, replace(schema, symmetric=symmetric, tags=tuple(tags))),
        sha256=held_out.compute_data_digest(splits if distant_documents else splits[:2]),
        record=replace(record, model_labeled=model_labeled),
    )


def _resolve_dev_split(
    train: list[Document],
    dev: list[Document] | None,
    source_run: Run | None,
    resumed_run: Run | None,
) -> tuple[list[Document], list[Document], SplitRecord]:
    """Holds out a part of `train` if `dev` is None, and warns if dev overlaps training data."""
    source_record = (source_run and source_run.split_record) or SplitRecord()
    digests: frozenset[str] = frozenset()
    if dev is None:
        if resumed_run is None:
            digests = held_out.select_by_hash(train) - source_record.train
        elif resumed_run.split_record:
            digests = resumed_run.split_record.held_out
        else:
            digests = held_out.select_by_seed(train, resumed_run.manifest.recipe.seed)
        train, dev = held_out.partition_documents(train, digests)
        if not dev:
            logger.info(
                "There is no dev split and too little to hold out: the last weights are kept."
            )
        else:
            total = len(train) + len(dev)
            logger.info(
                "There is no dev split, so %d of %d documents are held out.", len(dev), total
            )
            if source_run and not source_run.split_record:
                logger.warning(
                    "%s has no splits.json, so it may have been trained on the held-out documents.",
                    source_run.directory,
                )
    train_digests = frozenset(map(held_out.compute_text_digest, train))
    if dev:
        evaluation.require_labels(dev)
        if count := SplitRecord(train_digests).count_trained(dev):
            logger.warning("%d of %d dev texts are also in the training data.", count, len(dev))
        if count := source_record.count_trained(dev):
            logger.warning("The run of --init was trained on %d of %d dev texts.", count, len(dev))
    return train, dev, SplitRecord(train_digests | source_record.train, digests)


def _find_model_labeled(
    documents: list[Document], distant: list[Document], source_run: Run | None
) -> dict[str, frozenset[str]]:
    """Returns `SplitRecord.model_labeled` for the training and dev `documents`."""
    source = (source_run and source_run.split_record) or SplitRecord()
    inherited_digests = source.train.difference(map(held_out.compute_text_digest, documents))
    digests = dict.fromkeys(model_labels.group_by_model(distant), frozenset[str]())
    digests |= {model: texts & inherited_digests for model, texts in source.model_labeled.items()}
    for model, group in model_labels.group_by_model(documents).items():
        digests[model] = frozenset(map(held_out.compute_text_digest, group)).union(
            digests.get(model, ())
        )
    return digests


def _list_items(source: DataSource | None) -> Sequence[PathLike | Document]:
    return [source] if isinstance(source, str | os.PathLike) else source or []


def _read_documents(
    source: DataSource, data_directory: Path | None, read_options: ReadOptions
) -> list[Document]:
    """A path that does not exist is relative to `data_directory`."""
    documents = []
    for item in _list_items(source):
        if isinstance(item, Document):
            item.validate()
            documents.append(item)
        elif data_directory is not None and not Path(item).exists():
            documents += corpora.read_path(data_directory / item, read_options)
        else:
            documents += corpora.read_path(item, read_options)
    return documents


def _find_symmetric_labels(source: DataSource | None) -> list[str]:
    paths = (item for item in _list_items(source) if not isinstance(item, Document))
    return [label for path in paths for label in corpora.find_symmetric_labels(path)]


def _build_schema(documents: list[Document]) -> Schema:
    schema = Schema.from_documents(documents)
    if not schema.entities:
        raise InputError("The training data has no entities, so there is nothing to learn.")
    for labels in (schema.entities, schema.relations):
        for label in labels:
            if (variant := match_label_case(label, set(labels) - {label})) != label:
                raise InputError(
                    f"The labels {label!r} and {variant!r} differ only in letter case. "
                    "Spell them identically, or give them different names."
                )
    return schema
