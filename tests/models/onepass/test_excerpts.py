import collections

import numpy as np
import pytest
from msgspec.structs import replace

from ovo_jax.models.onepass.excerpts import ExcerptWindow
from tests import support

DOCUMENT = support.make_docred_document(
    "[0 trees] for [1 speech] , [2 nets] . | [0 trees] here . | [3 we] beat [0 trees] .",
    (0, 1, "P1", [0]),
    (3, 1, "P2", [0, 2]),
)


@pytest.fixture
def build_windows(tiny_encoder):
    def build_stage_and_windows(documents, scope="document", **overrides):
        (stage,) = support.build_stages(
            tiny_encoder,
            "onepass",
            support.DOCUMENT_SCHEMA,
            preset="small",
            task__scope=scope,
            task__max_width=2,
            **overrides,
        )
        return stage, stage.build_training_windows(support.segment_documents(documents))

    return build_stage_and_windows


def select_excerpts(windows):
    return [window for window in windows if isinstance(window, ExcerptWindow)]


def get_slot_words(window):
    slots = np.unique(window.token_indices)
    return tuple((slots + window.token_features.slot_span_offsets[slots, 0]).tolist())


def get_facts(window):
    """Returns the head word, the tail word and the label index of each fact."""
    flags = np.unpackbits(window.candidate_features.labels.relation_flags, axis=-1)
    words, cells = get_slot_words(window), window.token_indices
    return {(*(words[slot] for slot in cells[cell]), label) for cell, label in np.argwhere(flags)}


def test_excerpt_has_the_facts_of_its_slots_and_the_span_labels_of_its_sentence(build_windows):
    _, windows = build_windows([DOCUMENT] * 200)
    slot_words = collections.defaultdict(set)
    for window in select_excerpts(windows):
        words = get_slot_words(window)
        mention_words = tuple(np.flatnonzero(window.token_features.span_labels[:, 0]))
        slot_words[mention_words].add(words)
        is_related = mention_words == (0, 2, 4) and words[:2] == (0, 2)
        assert get_facts(window) == ({(0, 2, 0)} if is_related else set())
        assert not window.token_features.slot_ranks.any()
    assert slot_words == {(0, 2, 4): {(0, 2), (0, 4), (2, 4), (0, 2, 4)}, (0, 2): {(0, 2)}}


def test_pass_has_every_document_and_new_excerpts_in_the_configured_ratio(build_windows):
    stage, windows = build_windows([DOCUMENT] * 400, joint__excerpt_ratio=0.3)
    passes = [stage.sample_negatives(windows, np.random.default_rng(seed)) for seed in (0, 1)]
    for pass_windows in passes:
        assert list(map(id, pass_windows[:400])) == list(map(id, windows[:400]))
        excerpt_tokens = sum(window.token_count for window in pass_windows[400:])
        assert excerpt_tokens / (400 * windows[0].token_count) == pytest.approx(0.3, rel=0.15)
    assert set(map(id, passes[0])) != set(map(id, passes[1]))


def test_rare_label_is_oversampled(build_windows):
    common, rare = (
        support.make_docred_document("[0 trees] for [1 speech]", (0, 1, label, [0]))
        for label in ("P1", "P2")
    )
    _, windows = build_windows([common] * 405 + [rare] * 5)
    labels = [label for window in select_excerpts(windows) for *_, label in get_facts(window)]
    assert 0.15 < np.mean(labels) < 0.35


def test_one_related_pair_is_not_repeated_in_proportion_to_the_corpus(build_windows):
    _, windows = build_windows([DOCUMENT, *[replace(DOCUMENT, relations=())] * 100])
    assert 0 < len(select_excerpts(windows)) <= 5


def test_pair_that_is_not_annotated_gives_no_excerpt(build_windows):
    _, windows = build_windows([replace(DOCUMENT, annotated_pairs=((0, 1),))] * 50)
    excerpts = select_excerpts(windows)
    assert excerpts and all(get_facts(window) == {(0, 2, 0)} for window in excerpts)


@pytest.mark.parametrize(
    ("document", "settings"),
    [
        (DOCUMENT, {"scope": "sentence"}),
        (DOCUMENT, {"joint__excerpt_ratio": 0}),
        (replace(DOCUMENT, relations=DOCUMENT.relations[1:]), {}),
        (replace(DOCUMENT, relations=None), {}),
        (support.make_docred_document("[0 we] for [1 we]" + " here" * 60, (0, 1, "P1", [0])), {}),
    ],
)
def test_no_excerpts(build_windows, document, settings):
    _, windows = build_windows([document], **settings)
    assert windows and not select_excerpts(windows)
