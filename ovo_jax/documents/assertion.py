"""Marks each relation as asserted, negated or hedged, from the scopes that its mentions are in."""

import bisect
import collections
import functools
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ovo_jax.documents import triggers
from ovo_jax.documents.document import Assertion, Document, Relation, Span
from ovo_jax.documents.scopes import MAX_SCOPE_LENGTH, Scope, find_scopes, is_question
from ovo_jax.documents.segmentation import segment_text

# A label is often negated if at least this fraction, and this number, of its examples are.
_MIN_NEGATED_FRACTION = 1 / 3
_MIN_NEGATED_COUNT = 3


def mark_assertions(document: Document) -> Document:
    """Sets the `assertion` of each relation with English rules. See docs/assertion.md.

    Args:
        document: A valid document, with or without `sentences`.

    Returns:
        A copy in which only `assertion` differs. A negated or hedged relation keeps its mark.
    """
    if not document.relations:
        return document
    classifier = _RelationClassifier(document)
    relations = tuple(
        replace(relation, assertion=classifier.classify_relation(relation))
        if relation.assertion == "asserted"
        else relation
        for relation in document.relations
    )
    return replace(document, relations=relations)


def find_negated_labels(documents: Iterable[Document]) -> tuple[str, ...]:
    """Finds the relation labels whose meaning includes a negation, such as HAS-NO-EFFECT-ON.

    Args:
        documents: Training documents. A relation that is marked as negated in a document without
            `provenance` is not counted: its annotator recorded that the label does not hold.

    Returns:
        The labels of which at least a third of the examples, and at least three, are negated.
    """
    total_counts, negated_counts = collections.Counter[str](), collections.Counter[str]()
    for document in documents:
        marked_relations = mark_assertions(document).relations or ()
        for original, marked in zip(document.relations or (), marked_relations, strict=True):
            if document.provenance or original.assertion != "negated":
                total_counts[marked.label] += 1
                negated_counts[marked.label] += marked.assertion == "negated"
    return tuple(
        label
        for label, count in sorted(negated_counts.items())
        if count >= max(_MIN_NEGATED_COUNT, _MIN_NEGATED_FRACTION * total_counts[label])
    )


class _Sentence:
    """The scopes of one sentence. The methods take offsets into the whole document."""

    def __init__(self, masked_text: str, start: int, end: int) -> None:
        self._start, self._text = start, masked_text[start:end]
        self._is_question = is_question(self._text)
        self._scopes_by_block = collections.defaultdict[int, list[Scope]](list)
        for scope in find_scopes(self._text):
            for block in range(scope.start // MAX_SCOPE_LENGTH, scope.end // MAX_SCOPE_LENGTH + 1):
                self._scopes_by_block[block].append(scope)

    def classify_pair(self, first: Span, second: Span) -> Assertion:
        """Classifies the statement about two mentions, which are in text order."""
        first_scopes, second_scopes = self._list_scopes(first), self._list_scopes(second)
        if not (first_scopes or second_scopes or self._is_question) or self._is_apposition(
            first, second
        ):
            return "asserted"
        if any(scope.category == "exclusion" for scope in {*first_scopes} ^ {*second_scopes}):
            return "negated"
        return self._resolve_scopes(
            scope
            for scope in second_scopes
            if scope.category in ("negation", "hedge")
            or (scope.category.startswith("backward") and scope in first_scopes)
        )

    def classify_anaphoric_pair(self, mention: Span) -> Assertion:
        """Classifies the statement about `mention` and a pronoun before it, if there is one."""
        end = mention[0] - self._start
        if not triggers.ANAPHOR.search(self._text, max(0, end - MAX_SCOPE_LENGTH), end):
            return "asserted"
        return self._resolve_scopes(self._list_scopes(mention))

    def _resolve_scopes(self, scopes: Iterable[Scope]) -> Assertion:
        """A question is hedged. Otherwise the last trigger, which is the innermost, decides."""
        if self._is_question:
            return "hedged"
        assertions = [scope.assertion for scope in scopes]
        return assertions[-1] if assertions else "asserted"

    def _list_scopes(self, mention: Span) -> list[Scope]:
        offset = mention[0] - self._start
        scopes = self._scopes_by_block.get(offset // MAX_SCOPE_LENGTH, ())
        return [scope for scope in scopes if scope.start <= offset < scope.end]

    def _is_apposition(self, first: Span, second: Span) -> bool:
        start, end = first[1] - self._start, second[0] - self._start
        return start >= end or (
            end - start <= MAX_SCOPE_LENGTH
            and bool(triggers.APPOSITION.fullmatch(self._text, start, end))
        )


class _RelationClassifier:
    """Classifies the relations of one document. It analyzes a sentence on first use."""

    def __init__(self, document: Document) -> None:
        text, entities = document.text, document.entities or ()
        sentences = segment_text(text)[1] if document.sentences is None else document.sentences
        starts = [start for start, _ in sentences]
        # As in `evidence`, any words before the first sentence count as one more sentence.
        starts = [0, *starts] if starts and text[: starts[0]].strip() else [0, *starts[1:]]
        self._mentions_by_sentence: list[dict[int, list[Span]]] = []
        for entity in entities:
            mentions: dict[int, list[Span]] = {}
            self._mentions_by_sentence.append(mentions)
            for span in entity.spans:
                mentions.setdefault(bisect.bisect_right(starts, span[0]) - 1, []).append(span)
        masked_text = _mask_spans(text, (s for e in entities for s in e.fragments or e.spans))
        ends = [*starts[1:], len(text)]
        self._get_sentence = functools.cache(lambda i: _Sentence(masked_text, starts[i], ends[i]))

    def classify_relation(self, relation: Relation) -> Assertion:
        """One asserted statement makes `relation` asserted, and a negated one outranks a hedge."""
        assertions = set()
        for assertion in self._iter_statement_assertions(relation):
            if assertion == "asserted":
                return assertion
            assertions.add(assertion)
        return "negated" if "negated" in assertions else "hedged" if assertions else "asserted"

    def _iter_statement_assertions(self, relation: Relation) -> Iterator[Assertion]:
        head, tail = (self._mentions_by_sentence[i] for i in (relation.head, relation.tail))
        fewer, more = sorted((head, tail), key=len)
        is_stated = False
        # The evidence sentences are used if one has both arguments, and otherwise all sentences.
        for indices in (relation.evidence, fewer):
            for index in indices:
                if index in head and index in tail:
                    is_stated = True
                    pair = _find_nearest_pair(head[index], tail[index])
                    yield self._get_sentence(index).classify_pair(*pair)
            if is_stated:
                return
        for index, spans in fewer.items():
            if index - 1 in more:
                yield self._get_sentence(index).classify_anaphoric_pair(spans[0])
            if index + 1 in more:
                yield self._get_sentence(index + 1).classify_anaphoric_pair(more[index + 1][0])


def _find_nearest_pair(head_spans: Sequence[Span], tail_spans: Sequence[Span]) -> list[Span]:
    """Returns one span of each sorted sequence, in text order, with the least gap between them."""
    fewer, more = sorted((head_spans, tail_spans), key=len)
    pairs: list[list[Span]] = []
    for span in fewer:
        index = bisect.bisect_left(more, span)
        pairs.extend(sorted((span, other)) for other in more[max(0, index - 1) : index + 1])
    return min(pairs, key=lambda pair: pair[1][0] - pair[0][1])


def _mask_spans(text: str, spans: Iterable[Span]) -> str:
    """Replaces the characters of `spans`, so that a word of a name is never a trigger."""
    parts, offset = [], 0
    for start, end in sorted(spans):
        if end > offset:
            parts += [text[offset:start], triggers.MENTION_MASK * (end - max(start, offset))]
            offset = end
    return "".join([*parts, text[offset:]])
