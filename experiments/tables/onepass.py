"""The tables of `onepass`, with the baselines that it is compared with."""

import functools
from collections.abc import Iterable
from typing import Any

from experiments.tables.layout import Column, Row, Table
from experiments.tables.trials import DOCRED_CORPUS, Trial

_SEEDS = range(3)
_LARGE_OVERRIDES = (("encoder", "FacebookAI/roberta-large"), ("joint.learning_rate", 2e-5))
_SHORT_DOCRED_OVERRIDES = (
    ("joint.epochs", 3),
    ("joint.learning_rate", 2e-4),
    ("joint.head_learning_rate", 1e-3),
)
# DocRED has 13 times as many sentences as SciERC, for which the preset is sized.
_DOCRED_ENTITY_OVERRIDES = (("entities.epochs", 5), ("entities.batch_size", 1536))

_JOINT_COLUMNS = [
    Column(f"{prefix}{title}", f"{split}/{metric}/f1")
    for prefix, split in (("Dev ", "dev"), ("", "test"))
    for title, metric in (("Ent", "ent"), ("Rel", "rel"), ("Rel+", "rel_strict"))
]
_DOCRED_COLUMNS = [
    Column("Given F1", "given/rel/f1"),
    Column("Given Ign", "given/rel_ign/f1"),
    Column("Mentions", "text/coreference/mention/f1"),
    Column("Ent", "text/ent/f1"),
    Column("Rel", "text/rel/f1"),
    Column("Rel+", "text/rel_strict/f1"),
]
_RATE_KEYS = {"P": "precision", "R": "recall", "F1": "f1"}
_OOD_COLUMNS = [
    *(
        Column(name, f"sources/{name.lower()}/f1")
        for name in ("CoNLL04", "FewRel", "KBP37", "SciERC", "SemEval")
    ),
    *(Column(f"Pooled {title}", f"pooled/{key}") for title, key in _RATE_KEYS.items()),
]
_SENTENCE_COLUMNS = [
    Column(f"DocRED {title}", f"sentences/{key}") for title, key in _RATE_KEYS.items()
]


def build_tables() -> dict[str, Table]:
    """Returns the tables by name. They are the same at either size."""
    plmarker_trials = [Trial("scierc", "plmarker", "small", "none", "joint", s) for s in _SEEDS]
    entity_trial = Trial(
        DOCRED_CORPUS, "plmarker", "small", "none", "dev", 0, _DOCRED_ENTITY_OVERRIDES
    )
    pipeline_trial = Trial(
        DOCRED_CORPUS, "atlop", "small", "none", "dev", entities_from=entity_trial
    )
    return {
        "onepass-scierc": Table(
            "`onepass` on SciERC",
            "Symmetric relations count twice.",
            _JOINT_COLUMNS,
            [
                Row("PL-Marker, small", plmarker_trials),
                _build_row("onepass, small", "scierc", "small"),
                _build_row("onepass, base", "scierc", "base"),
                _build_row("onepass, RoBERTa-large", "scierc", "base", overrides=_LARGE_OVERRIDES),
            ],
        ),
        "onepass-conll04": Table(
            "`onepass` on CoNLL04",
            "SpERT's split. The dev set is not trained on.",
            _JOINT_COLUMNS,
            [_build_row("onepass, base", "conll04", "base")],
        ),
        "onepass-docred": Table(
            "`onepass` on DocRED dev",
            "The first two columns are with given entities, and the others from raw text. "
            "A tenth of the training documents is held out, to select the epoch and the margins. "
            "The 3-epoch runs have learning rates of 2e-4 and 1e-3, which are above the preset's.",
            _DOCRED_COLUMNS,
            [
                Row("PL-Marker's entities and ATLOP, small", [pipeline_trial]),
                *_build_docred_rows("dev"),
            ],
        ),
        "onepass-ood-dev": Table(
            "`onepass` on OODREB's other sources: dev",
            "Every fifth sample of each source, with given entities. The last three columns are on "
            "the sentences of every tenth document of DocRED dev, each taken alone.",
            [*_OOD_COLUMNS, *_SENTENCE_COLUMNS],
            _build_ood_rows("ood-dev"),
        ),
        "onepass-ood": Table(
            "`onepass` on OODREB's other sources: test",
            "The other four fifths, on which nothing is chosen.",
            _OOD_COLUMNS,
            _build_ood_rows("ood-test"),
        ),
        "onepass-biored": Table(
            "`onepass` on BioRED",
            "From the text alone.",
            _JOINT_COLUMNS,
            [_build_row("onepass, base", "biored", "base", seeds=[0])],
        ),
    }


def _build_ood_rows(protocol: str) -> list[Row]:
    baseline = Row("ATLOP, small", [Trial(DOCRED_CORPUS, "atlop", "small", "none", protocol)])
    return [baseline, *_build_docred_rows(protocol)]


def _build_docred_rows(protocol: str) -> list[Row]:
    build_row = functools.partial(_build_row, corpus=DOCRED_CORPUS, protocol=protocol, seeds=[0])
    no_excerpts = (*_SHORT_DOCRED_OVERRIDES, ("joint.excerpt_ratio", 0))
    return [
        build_row("onepass, small, 3 epochs", preset="small", overrides=_SHORT_DOCRED_OVERRIDES),
        build_row("The same without excerpts", preset="small", overrides=no_excerpts),
        build_row("onepass, small", preset="small"),
        build_row("onepass, base", preset="base"),
    ]


def _build_row(
    title: str,
    corpus: str,
    preset: str,
    protocol: str = "joint",
    seeds: Iterable[int] = _SEEDS,
    overrides: tuple[tuple[str, Any], ...] = (),
) -> Row:
    return Row(
        title, [Trial(corpus, "onepass", preset, "none", protocol, s, overrides) for s in seeds]
    )
