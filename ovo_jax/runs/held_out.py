"""Holds out dev documents by a hash of their text, and records the result without any text."""

import hashlib
import random
from collections.abc import Collection, Iterable, Sequence

import msgspec

from ovo_jax.documents import Document

_HELD_OUT_FRACTION = 0.1
_MIN_TEXT_COUNT = 10
_DIGEST_BYTES = 8


class SplitRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The contents of splits.json: results of `compute_text_digest`.

    Attributes:
        train: The texts that the weights were trained on, in this run or before its `--init`.
        held_out: The texts that were held out as dev, because the data had no dev split.
        model_labeled: The training and dev texts that a model labeled and nobody reviewed, by the
            model's name. One whose labels were only distant, or were replaced since, has none.
    """

    train: frozenset[str] = frozenset()
    held_out: frozenset[str] = frozenset()
    model_labeled: dict[str, frozenset[str]] = {}

    def count_trained(self, documents: Iterable[Document]) -> int:
        """Returns how many of `documents` the weights were trained on."""
        return sum(compute_text_digest(document) in self.train for document in documents)


def compute_text_digest(document: Document) -> str:
    """Returns a hash of the text of `document`. Whitespace and labels do not affect it."""
    text = "".join(document.text.split())
    return hashlib.blake2b(text.encode(), digest_size=_DIGEST_BYTES).hexdigest()


def compute_data_digest(splits: Sequence[Sequence[Document]]) -> str:
    """Returns a hash of the documents in `splits`, without their metadata."""
    splits = [[msgspec.structs.replace(d, metadata={}) for d in split] for split in splits]
    return hashlib.sha256(msgspec.msgpack.encode(splits)).hexdigest()


def select_by_hash(documents: Iterable[Document]) -> frozenset[str]:
    """Selects about a tenth of the texts. An unselected one stays so when documents are added.

    Args:
        documents: The training data.

    Returns:
        The digests in the lowest tenth of their range, or else the lowest one. It is empty for
        fewer than ten distinct texts, which are exempt from the guarantee above.
    """
    digests = set(map(compute_text_digest, documents))
    if len(digests) < _MIN_TEXT_COUNT:
        return frozenset()
    threshold = _HELD_OUT_FRACTION * 256**_DIGEST_BYTES
    return frozenset({min(digests), *(d for d in digests if int(d, 16) < threshold)})


def select_by_seed(documents: Iterable[Document], seed: int) -> frozenset[str]:
    """Returns the digests that a run without a splits.json held out of `documents` with `seed`."""
    document_by_text = {document.text: document for document in documents}
    count = int(_HELD_OUT_FRACTION * len(document_by_text))
    texts = random.Random(seed).sample(sorted(document_by_text), count)
    return frozenset(compute_text_digest(document_by_text[text]) for text in texts)


def partition_documents(
    documents: Iterable[Document], digests: Collection[str]
) -> tuple[list[Document], list[Document]]:
    """Returns the `documents` whose text digest is not in `digests`, and then the others."""
    parts: tuple[list[Document], list[Document]] = [], []
    for document in documents:
        parts[compute_text_digest(document) in digests].append(document)
    return parts
