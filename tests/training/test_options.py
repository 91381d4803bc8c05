import inspect
from pathlib import Path

import pytest

import ovo_jax
from ovo_jax.formats.spec import ReadOptions
from ovo_jax.models import MODEL_REGISTRY
from ovo_jax.runs import Run
from ovo_jax.training import job
from ovo_jax.training.options import TrainOptions
from ovo_jax.training.settings import get_default_model

DOCUMENTED_DEFAULTS = {
    **dict.fromkeys(["data", "encoder", "debias", "preset", "config", "train", "dev", "distant"]),
    **dict.fromkeys(["sources", "stages", "init", "symmetric_labels", "types", "shard_weights"]),
    **{"model": None, "seed": 0, "symmetric": "once", "checkpoint_minutes": 3},
    **{"output": inspect.Parameter.empty, "callbacks": ()},
    **{"empty_documents": None, "read_options": ReadOptions()},
}


def test_signature_of_train_has_the_documented_keywords():
    parameters = inspect.signature(ovo_jax.train).parameters.values()
    assert {p.name: p.default for p in parameters} == DOCUMENTED_DEFAULTS
    assert [p.name for p in parameters if p.kind != p.KEYWORD_ONLY] == ["data"]


@pytest.mark.parametrize(
    "flag", ["--config.entities.epochs=3", "--stages=relations", "--preset=paper-scierc"]
)
def test_plmarker_setting_without_a_model_names_the_flag_to_add(run_cli, flag):
    status, _, stderr = run_cli("train", "--data=data", "--output=run", flag)
    assert status == 2 and "--model=plmarker" in stderr and not Path("run").exists()


def test_default_model_is_that_of_the_output_or_of_init(sentence_run, tmp_path):
    options, new_run = TrainOptions(output=tmp_path), Run(tmp_path)
    assert get_default_model(options, new_run, None) == "onepass"
    assert get_default_model(options, Run(sentence_run), None) == "plmarker"
    assert get_default_model(options, new_run, Run(sentence_run)) == "plmarker"


def test_help_lists_the_registered_models(run_cli):
    status, stdout, _ = run_cli("help", "train")
    assert status == 0 and all(name in stdout for name in MODEL_REGISTRY)


def test_version_is_printed(run_cli):
    assert run_cli("--version")[:2] == (0, f"ovo_jax {ovo_jax.__version__}\n")


def test_flags_reach_train_with_their_types(run_cli, monkeypatch):
    calls = []
    monkeypatch.setattr(job, "train", lambda **options: calls.append(options))
    flags = "--output=run --seed=2 --stages=a,b --noshard_weights --checkpoint_minutes=0.5"
    assert run_cli("train", *flags.split(), "--config.entities.epochs=3")[0] == 0
    changed = {"output": "run", "seed": 2, "stages": ["a", "b"], "shard_weights": False}
    changed |= {"checkpoint_minutes": 0.5, "config": {"entities.epochs": "3"}}
    assert [options | {"callbacks": ()} for options in calls] == [DOCUMENTED_DEFAULTS | changed]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": -1}, "seed must lie between 0 and 2147483647"),
        ({"seed": 2**31}, "seed must lie between"),
        ({"checkpoint_minutes": -1}, "checkpoint_minutes must be at least 0"),
        ({"symmetric": "twise"}, "Did you mean 'twice'"),
        ({"callbacks": [ovo_jax.Callback]}, "Callback instances"),
        ({"callbacks": ovo_jax.Callback()}, "must be a list"),
    ],
)
def test_invalid_option_is_refused(options, message, tmp_path):
    with pytest.raises(ovo_jax.InputError, match=message):
        ovo_jax.train(output=tmp_path, **options)
