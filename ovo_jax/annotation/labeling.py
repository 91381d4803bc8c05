"""Labels documents with a language model."""

import collections
import itertools
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from msgspec.structs import replace

from ovo_jax.annotation.alignment import align_answer
from ovo_jax.annotation.answers import Answer, build_json_schema, parse_answer
from ovo_jax.annotation.passages import Passage, split_passages
from ovo_jax.annotation.prompt import build_instructions, format_passage
from ovo_jax.documents import Document, Entity, Provenance, Relation
from ovo_jax.documents.assertion import mark_assertions
from ovo_jax.formats.schema_file import AnnotationSchema
from ovo_jax.llm.client import ChatClient, Response, ResponseFormat

DEFAULT_PASSAGE_CHARACTERS = 1500

_DESCRIPTION_OF_FAILURE = {
    "truncated": "the response was cut off. Raise --max_tokens, or lower --passage_characters.",
    "filtered": "the endpoint's content filter withheld the response.",
    "empty": "the response is empty.",
    "invalid": "the response is not a JSON object with `entities`.",
    "rejected": "the endpoint rejected the request:",
}


class LabelingResult(NamedTuple):
    """The result of `label_documents`.

    Attributes:
        documents: The documents whose passages all have an answer, in input order.
        errors: One message for each other document.
        dropped_counts: The number of dropped entities and relations, by reason.
    """

    documents: list[Document]
    errors: list[str]
    dropped_counts: collections.Counter[str]


def label_documents(
    client: ChatClient,
    documents: Sequence[Document],
    schema: AnnotationSchema,
    examples: Sequence[Document] = (),
    passage_characters: int = DEFAULT_PASSAGE_CHARACTERS,
) -> LabelingResult:
    """Requests the labels of each passage, and aligns them to the text.

    A document with a failed request is omitted, since its missing labels would be trained on as
    negative examples.

    Args:
        client: The client for the language model.
        documents: The texts. Their annotations are ignored.
        schema: The labels to assign.
        examples: Annotated documents that every prompt contains.
        passage_characters: The maximum length of the text in one request.

    Returns:
        The labeled documents, with the language model as their provenance.

    Raises:
        InputError: If an example is invalid, or a request fails for a reason other than its text.
    """
    instructions = build_instructions(schema, examples)
    passage_lists = [split_passages(document, passage_characters) for document in documents]
    prompts = list(map(format_passage, itertools.chain.from_iterable(passage_lists)))
    response_format = ResponseFormat(build_json_schema(schema), parse_answer)
    responses = iter(client.complete_prompts(prompts, instructions, response_format))
    provenance = Provenance("language_model", _remove_directories(client.model))
    result = LabelingResult([], [], collections.Counter())
    for document, passages in zip(documents, passage_lists, strict=True):
        document_responses = list(itertools.islice(responses, len(passages)))
        if failed := next((r for r in document_responses if r.failure), None):
            result.errors.append(f"{document.id!r}: {_describe_failure(failed)}")
            continue
        answers = (parse_answer(response.text) or Answer([]) for response in document_responses)
        document = replace(document.remove_annotations(), provenance=provenance)
        items = list(zip(passages, answers, strict=True))
        result.documents.append(_apply_answers(document, items, schema, result.dropped_counts))
    return result


def _apply_answers(
    document: Document,
    items: Sequence[tuple[Passage, Answer]],
    schema: AnnotationSchema,
    dropped_counts: collections.Counter[str],
) -> Document:
    entities: list[Entity] = []
    relations: list[Relation] = []
    for passage, answer in items:
        new_entities, new_relations = align_answer(answer, passage, schema, dropped_counts)
        offset = len(entities)
        relations += (replace(r, head=r.head + offset, tail=r.tail + offset) for r in new_relations)
        entities += new_entities
    document = replace(document, entities=tuple(entities))
    if not schema.relations:
        return document
    return mark_assertions(replace(document, relations=tuple(relations)))


def _describe_failure(response: Response) -> str:
    return f"{_DESCRIPTION_OF_FAILURE[response.failure or '']} {response.error or ''}".rstrip()


def _remove_directories(model: str) -> str:
    """A local server may name its model by a path, which a model card must not publish."""
    path = PureWindowsPath(model)  # It accepts both separators.
    return path.name if path.root or path.suffix == ".gguf" else model
