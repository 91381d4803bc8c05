"""Converts the words of documents to subword token ids."""

import itertools
from collections.abc import Sequence

import msgspec
import numpy as np
import tokenizers

from ovo_jax.documents import Document
from ovo_jax.documents.normalization import normalize_typography
from ovo_jax.documents.segmentation import WordIndex

# Vocabularies hold shorter syllables, such as "ing", as if they were words.
_MIN_PART_LENGTH = 4


class SpecialTokenIds(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The vocabulary ids of the special tokens. The field names are keys of run.json.

    `space` is the token that is only a space, if there is one. It is dropped from the start of a
    word of one letter: each Chinese character is a word, so it would be half of all tokens.
    """

    cls: int
    sep: int
    mask: int
    unknown: int
    space: int | None = None


class TokenizedDocument(WordIndex):
    """A segmented document's tokens. Those of word `i` are `ids[offsets[i] : offsets[i + 1]]`.

    Attributes:
        ids: Token ids without special tokens, of shape `[tokens]`.
        offsets: Indices into `ids`, of shape `[words + 1]`.
    """

    ids: np.ndarray
    offsets: np.ndarray


class Tokenizer:
    """Tokenizes one word at a time, as the reference implementations do, and never truncates.

    Args:
        backend: The encoder's tokenizer. Its padding and truncation are turned off.
        special_token_ids: The ids of its special tokens.
    """

    def __init__(self, backend: tokenizers.Tokenizer, special_token_ids: SpecialTokenIds) -> None:
        backend.no_truncation()
        backend.no_padding()
        backend.encode_special_tokens = True  # "[SEP]" in a document is tokenized as text.
        self.backend = backend
        self.special_token_ids = special_token_ids
        added_tokens = backend.get_added_tokens_decoder()
        self._reserved_ids = {
            *msgspec.structs.astuple(special_token_ids),
            *(token_id for token_id, token in added_tokens.items() if token.special),
        } - {special_token_ids.unknown, special_token_ids.space}

    def encode_words(self, words: Sequence[str]) -> list[list[int]]:
        """Tokenizes each word as it would be written on one line.

        Args:
            words: Words, which may contain line-end hyphens and invisible characters.

        Returns:
            The token ids of each word. The unknown id stands for a word without tokens, such as a
            space, and for a special token that a Unigram vocabulary matches in the text.
        """
        unknown_id, space_id = self.special_token_ids.unknown, self.special_token_ids.space
        encodings = self._encode_texts([self._normalize_word(word) for word in words])
        for word, ids in zip(words, encodings, strict=True):
            if len(word) == 1 and word.isalpha() and ids[:1] == [space_id]:
                del ids[0]
        return [
            [unknown_id if token_id in self._reserved_ids else token_id for token_id in ids]
            or [unknown_id]
            for ids in encodings
        ]

    def __call__(self, documents: Sequence[Document]) -> list[TokenizedDocument]:
        """Tokenizes segmented `documents`. Each token of a masked mention gets the mask id."""
        results = [TokenizedDocument(document) for document in documents]
        unique_words = list({word for result in results for word in result.words})
        ids_by_word = dict(zip(unique_words, self.encode_words(unique_words), strict=True))
        for document, result in zip(documents, results, strict=True):
            token_ids = [ids_by_word[word] for word in result.words]
            for span in document.masked_spans:
                for index in range(*result.get_word_range(*span)):
                    token_ids[index] = [self.special_token_ids.mask] * len(token_ids[index])
            result.ids = np.fromiter(itertools.chain.from_iterable(token_ids), np.int32)
            result.offsets = np.cumsum([0, *map(len, token_ids)])
        return results

    def _normalize_word(self, word: str) -> str:
        """Keeps an ambiguous line-end hyphen if only the parts of `word` are in the vocabulary."""
        joined = normalize_typography(word)
        if joined == word or joined == (compound := normalize_typography(word, keep_hyphens=True)):
            return joined
        parts = compound.split("-")
        joined_ids, *part_ids = self._encode_texts([joined, *parts])
        are_words = (
            all(len(ids) == 1 for ids in part_ids) and min(map(len, parts)) >= _MIN_PART_LENGTH
        )
        return compound if are_words and len(joined_ids) >= len(parts) else joined

    def _encode_texts(self, texts: Sequence[str]) -> list[list[int]]:
        # Byte-level vocabularies mark a word's start by a space, and the others ignore the space.
        encodings = self.backend.encode_batch_fast(
            [f" {text}" for text in texts], add_special_tokens=False
        )
        return [encoding.ids for encoding in encodings]
