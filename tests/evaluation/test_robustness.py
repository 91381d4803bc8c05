from msgspec.structs import replace

from ovo_jax import evaluation
from ovo_jax.evaluation import robustness
from tests import support

TRAINING = [support.make_document("[Task A] [Task b] [Task c]", (0, 1, "R"), (2, 1, "S"))]
TEXT = "[Task a] [Task b] [Task c] [Task d]"
GOLD = [support.make_document(TEXT, (0, 1, "R"), (1, 2, "S"), (0, 2, "R"), (2, 3, "R"))]
PREDICTED = [support.make_document(TEXT, (0, 1, "R"), (2, 1, "S"), (1, 0, "R"), (0, 3, "T"))]
SCORES = evaluation.score(GOLD, PREDICTED, symmetric_labels=["S"])


def get_counts(breakdown, metric):
    counts = {subset: metrics[metric] for subset, metrics in breakdown.items() if metric in metrics}
    return {subset: (c.correct, c.predicted, c.gold) for subset, c in counts.items()}


def test_seen_and_unseen_counts_equal_the_hand_counted_ones():
    names, facts = robustness.score_by_familiarity(GOLD, PREDICTED, SCORES, TRAINING)
    assert get_counts(names, "ent") == {"seen": (3, 3, 3), "unseen": (1, 1, 1)}
    assert get_counts(names, "rel") == {"seen": (2, 3, 3), "unseen": (0, 1, 1)}
    assert get_counts(facts, "rel") == {"seen": (2, 2, 2), "unseen": (0, 2, 2)}


def test_labels_are_grouped_by_their_training_examples():
    label_counts = {"entities": {"task": 1000}, "relations": {"R": 10, "S": 99}}
    breakdown = robustness.score_by_frequency(SCORES, label_counts)
    assert get_counts(breakdown, "rel") == {"0": (0, 1, 0), "10 to 99": (2, 3, 4)}
    assert get_counts(breakdown, "ent") == {"1,000 or more": (4, 4, 4)}


def test_a_model_that_memorized_the_names_fails_under_every_attack():
    def extract_and_score(documents):
        predicted = [
            d if d.text == GOLD[0].text and not d.masked_spans else replace(d, relations=())
            for d in documents
        ]
        return evaluation.score(documents, predicted)

    breakdown = robustness.score_attacks(GOLD, extract_and_score)
    f1_scores = {name: metrics["rel"].f1 for name, metrics in breakdown.items()}
    assert f1_scores == {"clean": 1, "mask": 0, "shuffle": 0, "substitute": 0}
