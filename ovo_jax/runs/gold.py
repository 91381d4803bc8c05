"""Selects the gold documents on which a run is scored."""

import logging
from collections.abc import Sequence

from ovo_jax import evaluation
from ovo_jax.corpora import Corpus
from ovo_jax.corpora.layout import normalize_split_name
from ovo_jax.documents import Document
from ovo_jax.runs import held_out
from ovo_jax.runs.run import Run

logger = logging.getLogger(__name__)


def read_gold_documents(run: Run, corpus: Corpus, split: str) -> list[Document]:
    """Reads a split for scoring, and warns if the run was trained on any of it.

    Args:
        run: The run to score.
        corpus: The labeled data.
        split: Its split. In the run's training data, "dev" is the documents that it held out.

    Returns:
        The documents.

    Raises:
        InputError: If the split is missing, invalid or unlabeled.
    """
    split = normalize_split_name(split)
    gold = _read_dev_split(run, corpus) if split == "dev" else corpus.read(split)
    evaluation.require_labels(gold)
    if split != "train" and run.split_record and (count := run.split_record.count_trained(gold)):
        logger.warning(
            "%s was trained on %d of the %d scored documents.", run.directory, count, len(gold)
        )
    return gold


def read_training_documents(run: Run, corpus: Corpus) -> list[Document]:
    """Returns the documents of the train split that `run` was trained on, and warns if none is."""
    documents = corpus.read("train") if "train" in corpus.splits else []
    if run.split_record:
        documents = held_out.partition_documents(documents, run.split_record.train)[1]
    if not documents:
        logger.warning("%s has none of the training data. Pass it as --train.", corpus.name)
    return documents


def find_held_out_documents(run: Run, documents: Sequence[Document]) -> list[Document]:
    """Returns those of `documents` that `run` held out as dev."""
    if run.split_record:
        return held_out.partition_documents(documents, run.split_record.held_out)[1]
    recipe = run.manifest.recipe
    splits = held_out.partition_documents(
        documents, held_out.select_by_seed(documents, recipe.seed)
    )
    return splits[1] if held_out.compute_data_digest(splits) == recipe.data_sha256 else []


def _read_dev_split(run: Run, corpus: Corpus) -> list[Document]:
    has_only_train = "dev" not in corpus.splits and "train" in corpus.splits
    documents = corpus.read("train" if has_only_train else "dev")
    dev = find_held_out_documents(run, documents)
    # A single file is the requested split, unless it has training documents too.
    if dev and (
        has_only_train or not run.split_record or run.split_record.count_trained(documents)
    ):
        logger.info("Dev is the %d documents that %s held out.", len(dev), run.directory)
        return dev
    return corpus.read("dev") if has_only_train else documents  # The former raises `InputError`.
