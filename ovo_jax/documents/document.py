"""Immutable gold and predicted annotation. Every span is a half-open range of characters."""

import itertools
from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ovo_jax.errors import InputError

if TYPE_CHECKING:
    import networkx

Span = tuple[int, int]
Assertion = Literal["asserted", "negated", "hedged"]

# The label of a relation's argument that its file does not list as an entity. It is not scored.
UNTYPED = ""


class _Record(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """Its subclasses' fields, in order, are the native file format."""


class Mention(_Record, frozen=True):
    """One occurrence of an entity in the text.

    Attributes:
        start: The offset of its first character.
        end: The offset after its last character.
        masked: Whether a model sees it as mask tokens.
        name: Its spelling in the corpus, if that differs from the text.
    """

    start: int
    end: int
    masked: bool = False
    name: str | None = None


class Entity(_Record, frozen=True):
    """A labeled span.

    Attributes:
        start: The offset of its first character.
        end: The offset after its last character.
        label: Its type.
        text: If set, the document's text at `start:end`.
        score: The confidence of a prediction, from 0 to 1.
        mentions: If not empty, all its occurrences, including `start:end`.
        fragments: The spans of a discontinuous entity. `start:end` covers them all.
    """

    start: int
    end: int
    label: str
    text: str | None = None
    score: float | None = None
    mentions: tuple[Mention, ...] = ()
    fragments: tuple[Span, ...] = ()

    @property
    def spans(self) -> tuple[Span, ...]:
        """The distinct spans of its mentions, in text order."""
        return tuple(sorted({(self.start, self.end), *((m.start, m.end) for m in self.mentions)}))

    @property
    def all_mentions(self) -> tuple[Mention, ...]:
        """`mentions`, preceded by `start:end` if they do not include it."""
        if any((m.start, m.end) == (self.start, self.end) for m in self.mentions):
            return self.mentions
        return (Mention(self.start, self.end), *self.mentions)


class Relation(_Record, frozen=True):
    """A labeled, directed pair of entities.

    Attributes:
        head: The index of its subject in the document's `entities`.
        tail: The index of its object.
        label: Its type.
        score: The confidence of a prediction, from 0 to 1.
        evidence: The indices, in the document's `sentences`, of those that support it.
        symmetric: Whether its label has no direction. An extractor sets it from the run's schema.
        assertion: Whether the text states it, denies it or leaves it uncertain.
    """

    head: int
    tail: int
    label: str
    score: float | None = None
    evidence: tuple[int, ...] = ()
    symmetric: bool = False
    assertion: Assertion = "asserted"

    def is_symmetric(self, symmetric_labels: Container[str] | None) -> bool:
        """Whether its label is in `symmetric_labels` or, if that is None, `symmetric` is set."""
        return self.symmetric if symmetric_labels is None else self.label in symmetric_labels


class Provenance(_Record, frozen=True):
    """The model that produced a document's annotation.

    Attributes:
        kind: "run" for an extractor's predictions, "language_model" for the labels of `ovo label`.
        model: The name of the run or the language model. It is never an absolute path.
        negated_labels: The relation labels that are often negated in the run's training data.
    """

    kind: Literal["run", "language_model"]
    model: str
    negated_labels: tuple[str, ...] = ()


class Document(_Record, frozen=True, kw_only=True):
    """A text and its annotation.

    None means unknown: `entities=None` is an unlabeled text, `entities=()` one without entities.

    Attributes:
        id: An identifier, such as a title or a file name.
        text: The text that every span indexes.
        entities: Its entities.
        relations: The relations between `entities`.
        words: The span of each word, in order.
        sentences: The span of each sentence, in order.
        tags: The part-of-speech tag of each word.
        clusters: Groups of coreferent spans.
        masked: Spans that a model sees as mask tokens, without being told that they are entities.
        annotated_pairs: The (head, tail) indices into `entities` of the only ordered pairs that
            were annotated, with a relation or without. None means all pairs.
        provenance: The model that produced the annotation, or None if none is recorded.
        metadata: JSON values that pass unchanged from the input to the output.
    """

    id: str = ""
    text: str
    entities: tuple[Entity, ...] | None = None
    relations: tuple[Relation, ...] | None = None
    words: tuple[Span, ...] | None = None
    sentences: tuple[Span, ...] | None = None
    tags: tuple[str, ...] | None = None
    clusters: tuple[tuple[Span, ...], ...] | None = None
    masked: tuple[Span, ...] = ()
    annotated_pairs: tuple[tuple[int, int], ...] | None = None
    provenance: Provenance | None = None
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)

    def __hash__(self) -> int:
        # The generated method would fail on `metadata`, which is a dict.
        return hash((self.id, self.text, self.entities, self.relations))

    @property
    def masked_spans(self) -> tuple[Span, ...]:
        """`masked`, and the spans of the masked mentions."""
        mentions = (m for entity in self.entities or () for m in entity.mentions if m.masked)
        return (*self.masked, *((mention.start, mention.end) for mention in mentions))

    def remove_annotations(self) -> "Document":
        """Returns a copy without its annotation and provenance. Masked spans stay masked."""
        field_names = ["entities", "relations", "clusters", "annotated_pairs", "provenance"]
        return replace(self, **dict.fromkeys(field_names), masked=self.masked_spans)

    def get_entity_text(self, entity: Entity) -> str:
        """Returns the text of `entity`. Its fragments are joined by one space."""
        spans = entity.fragments or [(entity.start, entity.end)]
        return " ".join(self.text[start:end] for start, end in spans)

    def filter_entities(self, keep_mask: Sequence[bool]) -> "Document":
        """Returns a copy with the entities that `keep_mask` selects, and their relations."""
        new_indices = list(itertools.accumulate(keep_mask, initial=0))
        relations = self.relations and tuple(
            replace(relation, head=new_indices[relation.head], tail=new_indices[relation.tail])
            for relation in self.relations
            if keep_mask[relation.head] and keep_mask[relation.tail]
        )
        entities = self.entities and tuple(itertools.compress(self.entities, keep_mask))
        pairs = self.annotated_pairs and tuple(
            (new_indices[head], new_indices[tail])
            for head, tail in self.annotated_pairs
            if keep_mask[head] and keep_mask[tail]
        )
        return replace(self, entities=entities, relations=relations, annotated_pairs=pairs)

    def triples(self) -> Iterator[tuple[Entity, Relation, Entity]]:
        """Yields the head entity, the relation and the tail entity of each relation."""
        entities = self.entities or ()
        for relation in self.relations or ():
            yield entities[relation.head], relation, entities[relation.tail]

    def is_valid_sentence_index(self, index: int) -> bool:
        """Whether `evidence` may contain `index`. Without `sentences` there is no upper bound."""
        if self.sentences is None or index < len(self.sentences):
            return index >= 0
        # Models count any words before the first sentence as one more sentence.
        leading_text = self.text[: self.sentences[0][0]] if self.sentences else self.text
        return index == len(self.sentences) and bool(leading_text.strip())

    def validate(self) -> None:
        """Checks that the fields are consistent.

        Raises:
            InputError: If an offset, index or score is out of range, or a label is empty.
        """
        _validate_entities(self)
        _validate_relations(self)
        _validate_segments(self.text, "words", self.words or ())
        _validate_segments(self.text, "sentences", self.sentences or ())
        if self.tags is not None and len(self.tags) != len(self.words or ()):
            raise InputError(f"{len(self.tags)} tags for {len(self.words or ())} words.")
        for span in itertools.chain.from_iterable(self.clusters or ()):
            _validate_span(self.text, "a mention in `clusters`", span)
        for span in self.masked:
            _validate_span(self.text, "an item of `masked`", span)

    def to_dict(self) -> dict[str, Any]:
        """Returns its record in the native format, as `json.loads` would."""
        return msgspec.json.decode(msgspec.json.encode(self))

    def to_networkx(self) -> "networkx.MultiDiGraph":
        """Returns the graph from `ovo_jax.graph.build`, which merges entities by name and type."""
        from ovo_jax import graph  # Deferred, since that package imports this module.

        return graph.build([self])

    def _repr_html_(self) -> str:
        from ovo_jax.visualization.predictions import render_fragment  # Deferred likewise.

        return render_fragment(self)


def _validate_span(text: str, description: str, span: Span) -> None:
    if not 0 <= span[0] < span[1] <= len(text):
        raise InputError(
            f"{description} spans {span[0]}:{span[1]}, but the text has {len(text)} characters. "
            "Offsets count characters from 0, and the end is exclusive."
        )


def _validate_entities(document: Document) -> None:
    argument_indices = {index for r in document.relations or () for index in (r.head, r.tail)}
    for index, entity in enumerate(document.entities or ()):
        if not entity.label.strip() and index not in argument_indices:
            raise InputError(f"entity {index} has an empty label. Label it or remove it.")
        for span in (*entity.spans, *entity.fragments):
            _validate_span(document.text, f"entity {index}", span)
        _validate_score(f"entity {index}", entity.score)
        actual_text = document.text[entity.start : entity.end]
        if entity.text is not None and entity.text != actual_text:
            raise InputError(
                f"entity {index} is {entity.text!r}, but the text at "
                f"{entity.start}:{entity.end} is {actual_text!r}. Correct its offsets."
            )


def _validate_relations(document: Document) -> None:
    entity_count = len(document.entities or ())
    for index, relation in enumerate(document.relations or ()):
        if not (0 <= relation.head < entity_count and 0 <= relation.tail < entity_count):
            raise InputError(
                f"relation {index} joins entities {relation.head} and {relation.tail}, but there "
                f"are {entity_count}. `head` and `tail` are indices into `entities`, from 0."
            )
        if not relation.label.strip():
            raise InputError(f"relation {index} has an empty label. Label it or remove it.")
        _validate_score(f"relation {index}", relation.score)
        if not all(map(document.is_valid_sentence_index, relation.evidence)):
            raise InputError(
                f"relation {index} has the `evidence` {list(relation.evidence)}, which is out of "
                "range. It must hold indices into `sentences`, from 0."
            )
    for pair in document.annotated_pairs or ():
        if not all(0 <= index < entity_count for index in pair):
            raise InputError(
                f"`annotated_pairs` has {list(pair)}, but there are {entity_count} entities. "
                "A pair holds two indices into `entities`, from 0."
            )


def _validate_score(description: str, score: float | None) -> None:
    if score is not None and not 0 <= score <= 1:
        raise InputError(f"{description} has the `score` {score}. It must be from 0 to 1.")


def _validate_segments(text: str, field_name: str, spans: tuple[Span, ...]) -> None:
    offsets = [0, *itertools.chain.from_iterable(spans), len(text)]
    if offsets != sorted(offsets):
        raise InputError(f"`{field_name}` must lie within the text, in order and without overlap.")
