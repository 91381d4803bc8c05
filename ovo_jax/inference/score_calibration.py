"""Platt scaling, which turns a model's scores into probabilities of being correct.

It changes no prediction. A run stores up to three logistic models, as `NAME.TERM` coefficients:
`entity`, `relation` for its own entities, and `given_relation` for other ones.
"""

from collections.abc import Mapping

import numpy as np
import scipy.special
from msgspec.structs import replace

from ovo_jax.documents import Document
from ovo_jax.evaluation.confidence import Outcomes
from ovo_jax.runs import Run

Coefficients = Mapping[str, float]

FILE_STEM = "scores"
_TERMS = ("score", "arguments", "bias")
# Where the data says little: the model's own logit, discounted by the entities' probabilities.
_PRIOR_COEFFICIENTS, _PRIOR_PRECISION = np.array([1.0, 1.0, 0.0]), 0.5
_MIN_SCORE = 5e-5  # Scores have four decimals.
_MIN_SLOPE = 0.05  # So that the order of the scores survives a dev set that contradicts it.


def read_coefficients(run: Run) -> Coefficients:
    """Returns the coefficients of `run`, or {} if its scores are not calibrated."""
    exists = run.get_decoder_params_path(FILE_STEM).exists()
    return run.read_decoder_params(FILE_STEM) if exists else {}


def fit_coefficients(name: str, outcomes: Outcomes) -> Coefficients:
    """Fits the logistic model `name` to `outcomes`, with Platt's smoothed targets."""
    import scipy.optimize  # It is slow to import, and extraction does not need it.

    features = _build_features(outcomes.scores, outcomes.argument_scores.prod(-1))
    correct_count, wrong_count = outcomes.is_correct.sum(), (~outcomes.is_correct).sum()
    targets = np.where(outcomes.is_correct, 1 - 1 / (correct_count + 2), 1 / (wrong_count + 2))

    def compute_loss(weights: np.ndarray) -> float:
        logits = features @ weights
        penalty = _PRIOR_PRECISION / 2 * np.square(weights - _PRIOR_COEFFICIENTS).sum()
        return (np.logaddexp(0, logits) - targets * logits).sum() + penalty

    bounds = [(_MIN_SLOPE, None), (0, None), (None, None)]
    weights = scipy.optimize.minimize(compute_loss, _PRIOR_COEFFICIENTS, bounds=bounds).x
    return {f"{name}.{term}": round(float(w), 4) for term, w in zip(_TERMS, weights, strict=True)}


def calibrate_scores(
    document: Document, coefficients: Coefficients, has_given_entities: bool
) -> Document:
    """Replaces each score that `coefficients` has a model for.

    Args:
        document: Predictions with the model's scores.
        coefficients: Results of `fit_coefficients`.
        has_given_entities: Whether the entities were inputs. They then keep their scores.

    Returns:
        The document with calibrated scores.
    """
    if "entity.bias" in coefficients and document.entities and not has_given_entities:
        scores = _compute_probabilities(
            coefficients, "entity", [e.score for e in document.entities], 1
        )
        document = replace(document, entities=_replace_scores(document.entities, scores))
    if not document.relations:
        return document
    raw_scores = [relation.score for relation in document.relations]
    entity_scores = np.array([1 if e.score is None else e.score for e in document.entities or ()])
    argument_scores = entity_scores[[(r.head, r.tail) for r in document.relations]].prod(-1)
    if "relation.bias" in coefficients and not has_given_entities:
        scores = _compute_probabilities(coefficients, "relation", raw_scores, argument_scores)
    elif "given_relation.bias" in coefficients:
        scores = (
            _compute_probabilities(coefficients, "given_relation", raw_scores, 1) * argument_scores
        )
    else:
        return document
    return replace(document, relations=_replace_scores(document.relations, scores))


def _build_features(scores: np.ndarray, argument_scores: np.ndarray | float) -> np.ndarray:
    logits = scipy.special.logit(np.clip(scores, _MIN_SCORE, 1 - _MIN_SCORE))
    log_arguments = np.log(np.maximum(argument_scores, _MIN_SCORE))
    return np.stack(np.broadcast_arrays(logits, log_arguments, 1), axis=-1)


def _compute_probabilities(
    coefficients: Coefficients, name: str, scores: list, argument_scores: np.ndarray | float
) -> np.ndarray:
    weights = [coefficients[f"{name}.{term}"] for term in _TERMS]
    return scipy.special.expit(_build_features(np.array(scores), argument_scores) @ weights)


def _replace_scores(items: tuple, scores: np.ndarray) -> tuple:
    rounded = np.maximum(scores.round(4), 1e-4).tolist()
    return tuple(replace(item, score=score) for item, score in zip(items, rounded, strict=True))
