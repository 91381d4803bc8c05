import types

import jax
import pytest

from ovo_jax.runtime.backend import get_backend


@pytest.fixture
def get_mock_backend(monkeypatch):
    def get_backend_for(platform, **device_attributes):
        monkeypatch.setattr(jax, "default_backend", lambda: platform)
        monkeypatch.setattr(jax, "devices", lambda: [types.SimpleNamespace(**device_attributes)])
        return get_backend()

    return get_backend_for


@pytest.mark.parametrize(
    ("platform", "compute_capability", "expected"),
    [
        ("gpu", "7.5", "float32"),
        ("gpu", "10.0", "bfloat16"),
        ("gpu", "gfx90a", "bfloat16"),
        ("tpu", None, "bfloat16"),
    ],
)
def test_accelerator_settings(get_mock_backend, platform, compute_capability, expected):
    backend = get_mock_backend(platform, compute_capability=compute_capability)
    assert backend.resolve_precision("auto") == expected
    assert backend.resolve_precision("float32") == "float32"
    assert backend.resolve_precision("bfloat16") == "bfloat16"
    assert not backend.is_cpu
    assert backend.inference_thread_count == 1
    assert backend.get_compiler_options(32, "float32") == {}
    assert backend.get_compiler_options(768, "bfloat16") == {}


def test_cpu_compiler_options_depend_on_hidden_size_and_dtype(get_mock_backend):
    backend = get_mock_backend("cpu")
    assert backend.get_compiler_options(64, "bfloat16") == {"xla_backend_optimization_level": 0}
    assert backend.get_compiler_options(128, "bfloat16") == {}
    assert [*backend.get_compiler_options(768, "float32")] == [
        "xla_cpu_experimental_ynn_fusion_type"
    ]
    assert backend.get_compiler_options(384, "bfloat16")["xla_cpu_prefer_vector_width"] == 512
