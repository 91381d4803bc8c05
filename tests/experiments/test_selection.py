import types

import pytest

import ovo_jax
from experiments import results, selection
from ovo_jax import InputError, corpora
from tests import support


def test_word_saving_interpolates_the_curves():
    random_curve = [(100, 10), (200, 20), (400, 30)]
    curves = {"random": random_curve, "select": [(100, 10), (200, 25), (400, 35)]}
    assert selection.compute_word_saving(curves) == pytest.approx(1 - 300 / 400)
    assert selection.compute_word_saving(curves | {"select": random_curve[:2]}) is None


def test_rounds_reach_the_same_word_budget_and_resume(tmp_path, monkeypatch):
    """Training is replaced by a model that is uncertain only about the word "w7"."""

    class Extractor:
        run = None

        def __call__(self, documents):
            assert all(document.entities is None for document in documents)
            scores = (0.1 if "w7" in document.text else 1.0 for document in documents)
            entities = ((ovo_jax.Entity(0, 1, "A", score=score),) for score in scores)
            return [
                ovo_jax.Document(text=d.text, entities=e)
                for d, e in zip(documents, entities, strict=True)
            ]

        def evaluate(self, documents):
            return types.SimpleNamespace(as_dict=lambda: {"rel": {"f1": 0.5}})

    def train_model(train, **_):
        if len(train_sizes) == max_run_count:
            raise KeyboardInterrupt
        train_sizes.append(len(train))
        return Extractor()

    monkeypatch.setattr(ovo_jax, "train", train_model)
    monkeypatch.setattr(
        results, "write_run_result", lambda path, _, s: results.write_json(path, {"scores": s})
    )
    pool = [support.make_document(f"[A w{index}] x{index}") for index in range(20)]
    corpus = corpora.Corpus("pool", dict.fromkeys(["train", "dev", "test"], lambda: pool))
    arguments = corpus, tmp_path, 0, [0.1, 0.25, 0.5]
    train_sizes, max_run_count = [], 2
    with pytest.raises(KeyboardInterrupt):
        selection.simulate_seed(*arguments)
    max_run_count = 5
    rounds = selection.simulate_seed(*arguments)

    assert train_sizes == [2, 5, 5, 10, 10]
    assert rounds["select"][1]["selection"]["indices"][2] == 7
    assert selection.format_curves([rounds]).count("50.0-50.0") == 6
    with pytest.raises(InputError, match="other settings"):
        selection.simulate_seed(*arguments, preset="base")
