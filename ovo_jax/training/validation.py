"""The uses of dev data: selecting the best epoch, and calibrating decoders and scores."""

import itertools
import logging
from collections.abc import Sequence

from jax.sharding import Mesh
from msgspec.structs import replace

from ovo_jax import hosts
from ovo_jax.documents import Document
from ovo_jax.documents.chunking import sample_documents
from ovo_jax.evaluation.confidence import collect_outcomes
from ovo_jax.inference import score_calibration
from ovo_jax.inference.extractor import Extractor
from ovo_jax.inference.pipeline import LoadedStage, prepare_input, run_stages
from ovo_jax.inference.predictor import load_predictor
from ovo_jax.models.interface import Annotation, PredictFn, Stage
from ovo_jax.runs import Run

logger = logging.getLogger(__name__)

_MAX_CALIBRATION_CHARACTERS = 200_000  # A few coefficients need no more dev text than this.


def compute_dev_scores(
    run: Run, stage: Stage, gold: Sequence[Document], predict_fn: PredictFn
) -> dict[str, float]:
    """Scores one stage. If it does not predict mentions, it is given the gold entities.

    Args:
        run: The run whose settings score the predictions.
        stage: The stage.
        gold: Segmented documents with the labels that the stage predicts.
        predict_fn: The stage's model, with its current parameters.

    Returns:
        F1 by metric name, for the metrics that the stage's predictions affect.
    """
    predicts_mentions = Annotation.MENTIONS in stage.provides
    inputs = [
        prepare_input(document, stage.context.schema, keep_entities=not predicts_mentions)
        for document in gold
    ]
    predicted = run_stages([LoadedStage(stage, predict_fn)], inputs)
    if Annotation.RELATIONS not in stage.provides:
        gold = [_split_into_mentions(document) for document in gold]
    scores = run.score_predictions(gold, predicted)
    return {name: score.f1 for name, score in scores.items() if name != "ent" or predicts_mentions}


def calibrate_stage(run: Run, stage: Stage, gold: Sequence[Document], mesh: Mesh) -> None:
    """Fits and stores a finished stage's decoder parameters, unless it needs none or has them.

    A stage that requires mentions gets those of the run's entity model, or else the gold ones.

    Args:
        run: The run that has the stage's weights.
        stage: The stage.
        gold: Segmented dev documents with the labels that the stage predicts.
        mesh: The devices that predict.
    """
    is_missing = not run.get_decoder_params_path(stage.name).exists()
    if stage.calibrator is None or not hosts.all_reduce_max(is_missing)[0]:
        return
    gold = sample_documents(gold, _MAX_CALIBRATION_CHARACTERS)
    earlier_stages = itertools.takewhile(lambda other: other.name != stage.name, run.build_stages())
    entity_stages = [
        LoadedStage(other, load_predictor(run, other, mesh=mesh))
        for other in earlier_stages
        if Annotation.MENTIONS in other.provides and run.get_weights_path(other.name).exists()
    ]
    keep_entities = not entity_stages and Annotation.MENTIONS not in stage.provides
    inputs = run_stages(
        entity_stages,
        [
            prepare_input(document, stage.context.schema, keep_entities=keep_entities)
            for document in gold
        ],
    )
    params = stage.calibrator.fit_params(inputs, gold, load_predictor(run, stage, mesh=mesh))
    summary = ", ".join(f"{name}={value:g}" for name, value in params.items())
    logger.info("Tuned on dev: %s.", summary or "no setting improves the score")
    if hosts.is_main_process():
        run.write_decoder_params(stage.name, params)


def calibrate_extractor(extractor: Extractor, gold: Sequence[Document]) -> None:
    """Calibrates the scores of `extractor` on the dev documents `gold`, and stores the result."""
    run, stages = extractor.run, [loaded.stage for loaded in extractor.stages]
    gold = sample_documents(gold, _MAX_CALIBRATION_CHARACTERS)
    has_relations = Annotation.RELATIONS in stages[-1].provides
    coefficients: dict[str, float] = {}
    extractor.score_coefficients = coefficients

    def fit_model(name: str, metric: str, predicted: list[Document]) -> None:
        targets = gold if has_relations else list(map(_split_into_mentions, gold))
        convention = extractor.schema.symmetric, run.manifest.recipe.symmetric
        if outcomes := collect_outcomes(targets, predicted, *convention).get(metric):
            coefficients.update(score_calibration.fit_coefficients(name, outcomes))

    if Annotation.MENTIONS in stages[0].provides:
        predicted = extractor(gold)
        fit_model("entity", "ent", predicted)
        predicted = [score_calibration.calibrate_scores(d, coefficients, False) for d in predicted]
        fit_model("relation", "rel", predicted)
    if has_relations:
        fit_model("given_relation", "rel", extractor(gold, gold_entities=True))
    if hosts.is_main_process():
        run.write_decoder_params(score_calibration.FILE_STEM, coefficients)


def _split_into_mentions(document: Document) -> Document:
    """Returns an entity stage's target: each mention as a separate entity, and no relations."""
    entities = tuple(
        replace(entity, start=start, end=end, mentions=())
        for entity in document.entities or ()
        for start, end in entity.spans
    )
    return replace(document, entities=entities, relations=None)
