"""Compiles a fixed set of shapes for each stage of an extractor, before its first call."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ovo_jax.batching.collation import ModelOutput
from ovo_jax.batching.fixed_bucketing import list_row_lengths
from ovo_jax.batching.packing import round_up
from ovo_jax.batching.windows import RowSizes, Window
from ovo_jax.documents import Document, Entity
from ovo_jax.inference.pipeline import LoadedStage, prepare_input
from ovo_jax.inference.predictor import BoundPredictor
from ovo_jax.models.interface import Annotation, Stage

# A sentence of typical length, whose inner capitalized words are entities.
_SAMPLE_SENTENCE = (
    "The report says that Paris and Rome are among the cities in Europe which were visited by more "
    "than ten million people last year, according to Reuters. "
)
_SAMPLE_SENTENCE_COUNT = 16  # Enough to fill the context that a stage adds to a sentence.


def warm_up_stages(stages: Sequence[LoadedStage]) -> None:
    """Restricts each stage to a fixed set of shapes, and compiles them.

    The windows of a document-level stage have no size limit, so it keeps its variable shapes.
    """
    for loaded in stages:
        if loaded.stage.batching.batch_size_unit != "windows":
            _warm_up_stage(loaded)


def _warm_up_stage(loaded: LoadedStage) -> None:
    """Runs the stage on a sample. Each call of its model shows one structure of features."""
    stage, predictor = loaded.stage, loaded.predict_fn
    assert isinstance(predictor, BoundPredictor)
    row_sizes = stage.batching.row_sizes

    def compile_and_predict(windows: Sequence[Window]) -> list[ModelOutput]:
        nonlocal row_sizes
        row_sizes = row_sizes or _list_row_sizes(stage, windows[0])
        predictor.predictor.fix_shapes(predictor.params, windows[0], row_sizes)
        return predictor(windows)

    stage.predict_documents([_build_sample(stage)], compile_and_predict, loaded.decoder_params)


def _list_row_sizes(stage: Stage, window: Window) -> RowSizes:
    """Each row has room for the candidates of as many typical windows as it has tokens for."""
    return tuple(
        (length, round_up(len(window) * max(length / window.token_count, 1), 8))
        for length in list_row_lengths(stage.context.encoder_config.max_position_embeddings)
    )


def _build_sample(stage: Stage) -> Document:
    schema, text = stage.context.schema, _SAMPLE_SENTENCE * _SAMPLE_SENTENCE_COUNT
    matches = re.finditer(r"(?<=[a-z] )[A-Z]\w+", text)
    entities = tuple(Entity(*match.span(), schema.entities[0]) for match in matches)
    keep_entities = Annotation.RELATIONS in stage.provides
    sample = Document(text=text, entities=entities)
    sample = prepare_input(sample, schema, keep_entities=keep_entities)
    # With tags, the sample needs no tagger, which may not be installed.
    return replace(sample, tags=schema.tags[:1] * len(sample.words or ()) or None)
