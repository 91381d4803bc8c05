"""Scores runs that have memorized their corpus, so that every count can be derived by hand."""

import re

import pytest
from msgspec.structs import replace

import ovo_jax
from experiments.tables import protocols
from experiments.tables.__main__ import build_all_tables
from experiments.tables.prior_shift import create_shifted_extractor_factory
from experiments.tables.trials import DOCRED_CORPUS, SPLIT_CORPUS, ExperimentRunner, Trial
from ovo_jax.evaluation.oodreb.benchmark import Benchmark, Coverage, Manifest
from ovo_jax.runs.held_out import SplitRecord, compute_text_digest
from tests import support

# The memorized corpus has 12 entities, 4 USED-FOR and 2 symmetric relations. This lacks one
# entity and one symmetric relation, which become false positives.
SENTENCE_TEST_SET = [
    *support.CORPUS[:2],
    replace(support.CORPUS[2], entities=support.CORPUS[2].entities[:2]),
    replace(support.CORPUS[3], relations=support.CORPUS[3].relations[1:]),
]
# The memorized documents have 6 facts. These lack one of them.
DOCUMENT_TEST_SET = [
    replace(support.DOCUMENTS[0], relations=support.DOCUMENTS[0].relations[1:]),
    *support.DOCUMENTS[1:],
]


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    """Has tiny corpora under the real ones' names. Their dev sets are the memorized data."""
    directory = tmp_path_factory.mktemp("protocols")
    splits = {"train": support.CORPUS, "dev": support.CORPUS, "test": SENTENCE_TEST_SET}
    for split, documents in splits.items():
        ovo_jax.write(directory / "corpus" / f"{split}.jsonl", documents)
    ovo_jax.write(directory / "music" / "test.jsonl", support.CORPUS)
    corpus_names = "scierc", *(f"crossre-{domain}" for domain in protocols.CROSSRE_DOMAINS)
    corpus_paths = dict.fromkeys(corpus_names, directory / "corpus")

    manifest = Manifest(
        edition="repaired",
        seed=0,
        sources=dict.fromkeys(["docred", "semeval"], Coverage("complete", 2)),
        relation_names={},
        expressions={},
        unseen_names=("x", "y"),
    )
    Benchmark(
        manifest,
        subsets={"docred": DOCUMENT_TEST_SET, "semeval": support.DOCUMENTS[2:]},
        training=[
            support.make_docred_document(f"[0 {name}] for [1 we]", (0, 1, "P1", [0]), id=name)
            for name in "abcdefghij"
        ],
        split={"train": support.DOCUMENTS, "dev": support.DOCUMENTS, "test": DOCUMENT_TEST_SET},
    ).save(directory / "benchmark")
    return ExperimentRunner(
        benchmark_directory=directory / "benchmark",
        corpus_paths=corpus_paths | {"crossre-music": directory / "music"},
    )


@pytest.fixture(scope="module")
def sentence_extractor(sentence_run):
    return ovo_jax.load(sentence_run)


@pytest.fixture(scope="module")
def scores_by_protocol(runner, sentence_extractor, document_run, onepass_document_run):
    extractors = {"plmarker": sentence_extractor, "atlop": ovo_jax.load(document_run)}
    extractors["onepass"] = ovo_jax.load(onepass_document_run)
    training = Benchmark.load(runner.require_benchmark_directory()).training
    extractors["atlop"].run.split_record = SplitRecord(
        held_out=frozenset(map(compute_text_digest, training[:1]))
    )
    models_and_corpora = {
        "domains": ("plmarker", "crossre-ai"),
        "domains-gold": ("plmarker", "crossre-ai"),
        "split": ("atlop", SPLIT_CORPUS),
        "dev": ("onepass", DOCRED_CORPUS),
        "oodreb": ("atlop", DOCRED_CORPUS),
        "ood-dev": ("onepass", DOCRED_CORPUS),
        "ood-test": ("onepass", DOCRED_CORPUS),
    }
    scores = {}
    for name, protocol in protocols.PROTOCOLS.items():
        model, corpus = models_and_corpora.get(name, ("plmarker", "scierc"))
        trial = Trial(corpus, model, "small", "ovo", name)
        scores[name] = protocol.score_fn(runner, trial, extractors[model])
    return scores


def get_metric(scores, path):
    for key in path.strip("/").split("/"):
        scores = scores[key]
    return scores


def compute_f1(*, correct, false_positives):
    return 2 * correct / (2 * correct + false_positives)


# PL-Marker's scorer counts a symmetric relation twice.
SYMMETRIC_TWICE_F1 = compute_f1(correct=4 + 2, false_positives=2)
# The run's convention counts it once. Music tests on the memorized corpus, unlike the other four.
DOMAIN_MEAN_F1 = (4 * compute_f1(correct=4 + 1, false_positives=1) + 1) / 5


@pytest.mark.parametrize(
    ("protocol", "path", "expected"),
    [
        ("joint", "dev/rel/f1", 1),
        ("joint", "test/ent/f1", compute_f1(correct=11, false_positives=1)),
        ("joint", "test/rel/f1", SYMMETRIC_TWICE_F1),
        ("joint", "test/rel/labels/USED-FOR/f1", 1),
        ("joint", "test/rel/macro_f1", (1 + compute_f1(correct=2, false_positives=2)) / 2),
        ("gold", "test/rel/f1", SYMMETRIC_TWICE_F1),
        ("prior", "0.1/test/rel/f1", SYMMETRIC_TWICE_F1),
        ("domains", "test/rel/f1", DOMAIN_MEAN_F1),
        ("domains-gold", "dev/rel/f1", 1),
        ("domains-gold", "test/rel/f1", DOMAIN_MEAN_F1),
        ("cost", "test/ent/f1", compute_f1(correct=11, false_positives=1)),
        ("split", "dev/rel/f1", 1),
        ("split", "test/rel/f1", compute_f1(correct=5, false_positives=1)),
        ("dev", "given/rel/f1", compute_f1(correct=5, false_positives=1)),
        ("dev", "text/coreference/mention/f1", 1),
        ("oodreb", "dev/in_distribution/rel/gold", 1),  # A tenth of 10 documents with one fact.
        ("oodreb", "in_distribution/rel/f1", compute_f1(correct=5, false_positives=1)),
        ("oodreb", "pooled/f1", 1),
        ("ood-dev", "pooled/correct", len(support.DOCUMENTS[2].relations)),
        ("ood-dev", "sentences/gold", 1),  # The other fact of the first document spans two.
        ("ood-test", "pooled/gold", len(support.DOCUMENTS[3].relations)),
    ],
)
def test_score_equals_the_hand_counted_value(protocol, path, expected, scores_by_protocol):
    assert get_metric(scores_by_protocol[protocol], path) == pytest.approx(expected)


def test_gold_entities_have_no_entity_score(scores_by_protocol):
    assert "ent" not in scores_by_protocol["gold"]["test"]


def test_training_memory_covers_the_parameters_and_adams_moments(
    scores_by_protocol, sentence_extractor
):
    params = sentence_extractor.run.read_weights("entities")
    param_bytes = sum(array.nbytes for array in params.values())
    assert scores_by_protocol["cost"]["gigabytes"] * 2**30 > 3 * param_bytes
    assert scores_by_protocol["cost"]["minutes"] > 0


@pytest.mark.parametrize("size", ["small", "paper"])
def test_every_cell_selects_a_number_from_its_protocols_scores(size, scores_by_protocol):
    tiny_corpus_keys = {"labels": "USED-FOR", "sources": "semeval", "relations": "P2"}
    for table in build_all_tables(size).values():
        for row in table.rows:
            for column in table.columns:
                path = re.sub(
                    r"(labels|sources|relations)/[^/]+",
                    lambda match: f"{match[1]}/{tiny_corpus_keys[match[1]]}",
                    f"{row.path_prefix}/{column.path}",
                )
                metric = get_metric(scores_by_protocol[row.trials[0].protocol], path)
                assert isinstance(metric, int | float), (table.title, path)


def test_a_strong_prior_shift_suppresses_the_most_frequent_class(sentence_extractor):
    create_extractor = create_shifted_extractor_factory(sentence_extractor.run, support.CORPUS)
    unshifted, shifted = (
        create_extractor(strength).evaluate(support.CORPUS, gold_entities=True)["rel"]
        for strength in (0, 20)
    )
    assert unshifted.f1 == 1
    assert shifted.predicted == 1 + 1 + 1 + 3 + 3  # Every pair of each sentence.
