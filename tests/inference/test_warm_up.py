"""After `warm_up`, calls compile nothing and give the same predictions, from any thread."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import ovo_jax
from tests import support

RELEASED_RUNS = Path(__file__).parents[1] / "released/format_1"
COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"  # It includes persistent cache hits.


def sample_texts(count):
    """Texts of 0 to 40 sentences, and lists of up to 100 names."""
    rng, sentences = np.random.default_rng(0), [document.text for document in support.CORPUS]
    sizes = rng.geometric(0.3, count) - 1
    texts = [" ".join(rng.choice(sentences, size)) for size in [*sizes, 40]]
    return texts + [" , ".join(["CRFs", "tagging"] * size) for size in (3, 20, 50)]


@pytest.mark.parametrize("run_name", ["onepass", "plmarker", "spert_albert"])
def test_no_call_compiles_after_warm_up(run_name, request):
    is_onepass = run_name == "onepass"
    run = request.getfixturevalue("onepass_run") if is_onepass else RELEASED_RUNS / run_name
    extractor, texts, events = ovo_jax.load(run), sample_texts(30), []

    def record_event(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record_event)
    try:
        extractor.warm_up()
        assert COMPILE_EVENT in events
        events.clear()
        expected = extractor(texts)
        with ThreadPoolExecutor(4) as executor:
            actual = list(executor.map(extractor, texts))
        gold_entity_predictions = extractor(support.CORPUS, gold_entities=True)
    finally:
        jax.monitoring.unregister_event_duration_listener(record_event)
    assert COMPILE_EVENT not in events
    assert any(
        document.relations for document in itertools.chain(expected, gold_entity_predictions)
    )
    assert list(map(support.get_facts, actual)) == list(map(support.get_facts, expected))
