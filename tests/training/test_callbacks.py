import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ovo_jax
from ovo_jax.errors import TrainingError
from ovo_jax.runs import Run
from ovo_jax.training import loop_callbacks
from ovo_jax.training.callbacks import Progress
from ovo_jax.training.step import TrainStep
from tests.training import toy


class EventRecorder(ovo_jax.Callback):
    def __init__(self, run):
        self.run, self.events, self.records = run, [], []

    def on_stage_begin(self, progress):
        self.events.append(("begin", progress))

    def on_step_end(self, progress):
        self.events.append(("step", progress))

    def on_metrics(self, progress, metrics):
        self.events.append(("dev" if "dev/ent" in metrics else "metrics", progress))
        position = {"stage": progress.stage, "step": progress.step, "epoch": progress.epoch}
        self.records.append(position | metrics)

    def on_epoch_end(self, progress):
        self.events.append(("epoch", progress))

    def on_stage_end(self, progress):
        assert self.run.get_weights_path(progress.stage).exists()
        self.events.append(("end", progress))


def test_hooks_run_in_order_and_receive_what_is_logged(train_toy, tmp_path):
    recorder = EventRecorder(Run(tmp_path))
    train_toy(tmp_path, callbacks=[ovo_jax.Callback(), recorder])

    assert recorder.records == toy.read_records(tmp_path)
    epoch_ends = [r["step"] for r in recorder.records if "dev/ent" in r and r["stage"] == "first"]
    total, expected = epoch_ends[-1], []
    for stage in toy.STAGE_NAMES:
        expected.append(("begin", Progress(stage, 0, total, 1, 2)))
        for epoch, (start, end) in enumerate(itertools.pairwise([0, *epoch_ends]), start=1):
            for step in range(start + 1, end):
                expected.append(("step", Progress(stage, step, total, epoch, 2)))
            last = Progress(stage, end, total, epoch, 2, is_epoch_end=True)
            expected += [(event, last) for event in ("metrics", "step", "dev", "epoch")]
        expected.append(("end", last))
    assert recorder.events == expected


def test_metrics_are_fetched_only_when_logged(train_toy, tmp_path, monkeypatch):
    fetch_counts, device_get = [], jax.device_get

    def record_fetch(tree):
        if isinstance(tree, list):
            fetch_counts.append(len(tree))
        return device_get(tree)

    monkeypatch.setattr(jax, "device_get", record_fetch)
    recorder = EventRecorder(Run(tmp_path))
    options = {"stages": ["first"], "config": {"first.least_steps": 120}, "dev": "none"}
    train_toy(tmp_path, debias="none", callbacks=[recorder], **options)
    logged_steps = [record["step"] for record in recorder.records]
    assert len(logged_steps) == 4 and {50, 100} < set(logged_steps)
    assert fetch_counts == np.diff([0, *logged_steps]).tolist()


def test_metrics_are_fetched_after_the_next_step_is_dispatched(train_toy, tmp_path, monkeypatch):
    recorder, run_step = EventRecorder(Run(tmp_path)), TrainStep.run_step

    def record_dispatch(*arguments):
        recorder.events.append(("dispatch", None))
        return run_step(*arguments)

    monkeypatch.setattr(TrainStep, "run_step", record_dispatch)
    options = {"stages": ["first"], "config": {"first.least_steps": 120}, "dev": "none"}
    train_toy(tmp_path, debias="none", callbacks=[recorder], **options)
    event_names = [name for name, _ in recorder.events]
    index = event_names.index("metrics")
    assert (recorder.events[index][1].step, event_names[:index].count("dispatch")) == (50, 51)


def test_best_epoch_on_dev_is_kept(train_toy, tmp_path, monkeypatch):
    scores, classifiers = iter([0.9, 0.5]), []

    def compute_dev_scores(run, stage, gold, predict_fn):
        classifiers.append(np.array(predict_fn.args[0]["classifier"]))
        return {"ent": next(scores)}

    monkeypatch.setattr(loop_callbacks, "compute_dev_scores", compute_dev_scores)
    stored = train_toy(tmp_path, stages=["first"]).run.read_weights("first")["classifier"]
    assert [np.array_equal(stored, classifier) for classifier in classifiers] == [True, False]


def test_custom_objective_is_used_and_a_non_finite_loss_stops_the_job(train_toy, tmp_path):
    class DivergingObjective:
        def init(self, features):
            return jnp.ones(())

        def loss(self, state, features, labels, losses, mask, key):
            return (
                losses.mean(where=mask) / state,
                state - 1,
                {"size": jnp.array(features.shape[1])},
            )

    with pytest.raises(TrainingError, match="stopped being finite by step 2"):
        train_toy(tmp_path, debias=DivergingObjective(), checkpoint_minutes=0)
    assert [record["words/size"] for record in toy.read_records(tmp_path)] == [toy.HIDDEN_SIZE]
    assert [path.name for path in tmp_path.glob("checkpoints/first/steps/*")] == ["1"]
    assert not Run(tmp_path).get_weights_path("first").exists()
