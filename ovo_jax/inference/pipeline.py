"""Passes documents through trained stages. Extraction, dev scoring and calibration all use it."""

import types
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ovo_jax.documents import Document, Schema
from ovo_jax.documents.coreference import group_mentions_by_name
from ovo_jax.documents.model_input import segment_model_input
from ovo_jax.documents.segmentation import segment_document
from ovo_jax.models.interface import Annotation, DecoderParams, PredictFn, Stage


class LoadedStage(NamedTuple):
    """A stage with everything that `Stage.predict_documents` takes."""

    stage: Stage
    predict_fn: PredictFn
    decoder_params: DecoderParams = types.MappingProxyType({})


def prepare_input(document: Document, schema: Schema, *, keep_entities: bool) -> Document:
    """Segments a document and removes the annotation that is to be predicted.

    Args:
        document: A raw or annotated document.
        schema: The first stage's schema, which has the rules that segment raw text.
        keep_entities: Whether the model is given its entities. If not, they do not affect words.

    Returns:
        The input of the first stage.
    """
    document = segment_model_input(document, schema)
    if not keep_entities:
        return document.remove_annotations()
    entities = tuple(
        replace(entity, text=document.text[entity.start : entity.end])
        for entity in document.entities or ()
    )
    document = replace(document, entities=entities, relations=None, clusters=None)
    return segment_document(document, fit_entities=True)


def run_stages(stages: Sequence[LoadedStage], documents: Sequence[Document]) -> list[Document]:
    """Runs `stages` in order.

    If a stage relates entities with several mentions, and the earlier ones predicted only mentions,
    those are grouped by name and type.

    Args:
        stages: The stages to run.
        documents: Results of `prepare_input`.

    Returns:
        The documents with every stage's predictions.

    Raises:
        InputError: If a document is too long for a stage.
    """
    for loaded in stages:
        for document in documents:
            loaded.stage.validate_length(document)
    results, predicted = list(documents), Annotation(0)
    for stage, predict_fn, decoder_params in stages:
        if Annotation.MENTIONS in predicted:
            if Annotation.COREFERENCE in (stage.requires | stage.provides) & ~predicted:
                results = [group_mentions_by_name(document) for document in results]
            results = [segment_document(document, fit_entities=True) for document in results]
        results = stage.predict_documents(results, predict_fn, decoder_params)
        predicted |= stage.provides
    return results
