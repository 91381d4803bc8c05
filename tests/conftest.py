import gc
import importlib.metadata
import os

# JAX and the Hub client read these on import. No test reaches the network.
os.environ["JAX_PLATFORMS"] = os.environ.get("OVO_TEST_PLATFORMS", "cpu")
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ["HF_HUB_OFFLINE"] = "1"
# Tiny models spend their time compiling, not running.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
if importlib.metadata.version("jaxlib").startswith("0.10."):  # Later versions reject the flag.
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
gc.set_threshold(200_000, 50, 1000)  # Tracing allocates millions of objects that stay alive.

from pathlib import Path

import filelock
import hypothesis
import jax
import pytest
from flax.traverse_util import flatten_dict

import ovo_jax
from ovo_jax import cli
from ovo_jax.encoders.pretrained import load_encoder
from tests import support

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def session_directory(tmp_path_factory):
    """A temporary directory that all xdist workers share."""
    directory = tmp_path_factory.getbasetemp()
    return directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory


@pytest.fixture(scope="session", autouse=True)
def _share_compilation_cache(session_directory):
    """Workers and subprocesses reuse each other's compiled programs."""
    directory = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(session_directory / "compiled"))
    jax.config.update("jax_compilation_cache_dir", directory)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", directory)
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        patch.setenv("JAX_NUM_CPU_DEVICES", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def _use_one_device():
    """Default meshes have one device. `jax.local_devices()` still lists all four."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "devices", lambda backend=None: jax.local_devices(backend=backend)[:1])
        yield


@pytest.fixture(scope="session")
def shared_directory():
    directory = Path(os.environ.get("OVO_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not directory.is_dir():
        pytest.skip("The public corpora are absent. Set OVO_TEST_DATA to their directory.")
    return directory


@pytest.fixture(scope="session")
def encoder_directory(session_directory):
    """It has one layer, because compilation time grows with each."""
    directory = session_directory / "encoder"
    with filelock.FileLock(session_directory / "encoder.lock"):
        if not directory.exists():
            support.write_encoder(directory, num_hidden_layers=1)
    return directory


@pytest.fixture(scope="session")
def tiny_encoder(encoder_directory):
    return load_encoder(str(encoder_directory))


@pytest.fixture(scope="session")
def train_tiny(encoder_directory):
    """`ovo_jax.train` on the tiny encoder and corpus. `stage_config` applies to every stage."""

    def train_model(output, *, model="plmarker", stage_config=None, config=None, **arguments):
        settings = flatten_dict(support.get_tiny_settings(model, stage_config or {}), sep=".")
        settings |= flatten_dict(config or {}, sep=".")
        data = {"data": support.CORPUS, "dev": support.CORPUS, "symmetric_labels": ["VERSUS"]}
        if model in support.DOCUMENT_MODELS:
            data = {"data": support.DOCUMENTS, "dev": support.DOCUMENTS}
        if "init" not in arguments:
            arguments.setdefault("encoder", encoder_directory)
        return ovo_jax.train(
            output=output, model=model, preset="small", config=settings, **data | arguments
        )

    return train_model


@pytest.fixture(scope="session")
def train_once(train_tiny, session_directory):
    """Trains a run that memorizes its data, unless another worker has, and returns its path."""

    def get_run_directory(name, stage_config=support.OVERFIT, **arguments):
        directory = session_directory / "runs" / name
        with filelock.FileLock(session_directory / f"{name}.lock"):
            if not directory.exists():
                train_tiny(directory, stage_config=stage_config, **arguments)
        return directory

    return get_run_directory


@pytest.fixture(scope="session")
def sentence_run(train_once):
    """A read-only PL-Marker run with OVO that has memorized `support.CORPUS`."""
    return train_once("plmarker", model="plmarker", debias="ovo")


@pytest.fixture(scope="session")
def document_run(train_once):
    """A read-only ATLOP run with OVO that has memorized `support.DOCUMENTS`."""
    return train_once("atlop", model="atlop", debias="ovo")


@pytest.fixture(scope="session")
def onepass_run(train_once):
    """A read-only `onepass` run with OVO and `names` that has memorized `support.CORPUS`."""
    return train_once("onepass", support.ONEPASS_OVERFIT, model="onepass", debias="ovo,names")


@pytest.fixture(scope="session")
def onepass_document_run(train_once):
    """A read-only `onepass` run that has memorized `support.DOCUMENTS`."""
    data = {"data": support.DOCUMENTS, "dev": support.DOCUMENTS, "symmetric_labels": []}
    return train_once("onepass_documents", support.ONEPASS_OVERFIT, model="onepass", **data)


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Runs a command beside `data/`, the tiny corpus. Returns its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    for split in ("train", "dev", "test"):
        ovo_jax.write(f"data/{split}.json", support.CORPUS, "dygie")

    def run_command(*arguments):
        status = cli.run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run_command


@pytest.fixture
def get_train_arguments(encoder_directory, tmp_path):
    """The arguments of `ovo train` for `support.SHORT_STEPS` on four copies of the corpus."""
    ovo_jax.write(data := tmp_path / "train.jsonl", support.CORPUS * 4)
    ovo_jax.write(dev := tmp_path / "dev.jsonl", support.CORPUS)
    settings = flatten_dict(support.get_tiny_settings("plmarker", {}), sep=".")
    settings |= flatten_dict(support.SHORT_STEPS, sep=".")
    flags = [f"--data={data}", f"--dev={dev}", f"--encoder={encoder_directory}", "--debias=ovo"]
    flags += [
        "--model=plmarker",
        "--symmetric_labels=VERSUS",
        *(f"--config.{k}={v}" for k, v in settings.items()),
    ]
    return lambda output: ["train", f"--output={output}", *flags]
