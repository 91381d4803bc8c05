"""Every stage's training step and prediction lower for GPUs and TPUs, without such a device."""

import jax
import numpy as np
import pytest
from more_itertools import chunked
from msgspec.structs import replace

from ovo_jax.batching.bucketing import bucket_for_inference
from ovo_jax.batching.collation import collate_batch, split_outputs_by_window
from ovo_jax.models import MODEL_REGISTRY
from ovo_jax.models.config import flatten_config
from ovo_jax.nn.params import ModuleDef, flatten_params
from ovo_jax.runtime.mesh import create_mesh
from ovo_jax.training.data_loader import TrainDataLoader
from ovo_jax.training.debiasing import build_objectives
from ovo_jax.training.step import TrainStep
from tests import support

PLATFORMS = ("cuda", "tpu")


@pytest.fixture(autouse=True)
def _select_accelerator_operations(monkeypatch):
    jax.clear_caches()  # Other tests have traced the CPU forms of the same functions.
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    yield
    jax.clear_caches()


def export_function(function, *arguments):
    exported = jax.export.export(jax.jit(function), platforms=PLATFORMS)(*arguments)
    assert exported.platforms == PLATFORMS
    return exported


def build_lowering_predictor(model, policy):
    """Returns a `PredictFn` that lowers the model for its windows, and returns zeros."""

    def predict_zeros(windows):
        ((indices, shape, rows),) = bucket_for_inference(windows, policy, 1024)
        selected = [windows[index] for index in indices]
        batch = collate_batch(selected, rows[: shape.row_count], shape, policy)
        leaves, structure = jax.tree.flatten((model, batch))
        outputs = []

        def compute_outputs(*leaves):
            model, batch = jax.tree.unflatten(structure, leaves)
            outputs.append(model.compute_outputs(batch))
            return jax.tree.leaves(outputs)

        export_function(compute_outputs, *leaves)
        zeros = jax.tree.map(lambda array: np.zeros(array.shape, array.dtype), outputs[0])
        batches = ((batch_rows, zeros) for batch_rows in chunked(rows, shape.row_count))
        results = dict(zip(indices, split_outputs_by_window(selected, batches), strict=True))
        return [results[index] for index in range(len(windows))]

    return predict_zeros


@pytest.mark.parametrize("model_name", MODEL_REGISTRY)
def test_training_step_and_prediction_lower(model_name, tiny_encoder):
    is_document_model = model_name in support.DOCUMENT_MODELS
    schema = support.DOCUMENT_SCHEMA if is_document_model else support.SCHEMA
    schema = replace(schema, tags=("NN",) * (model_name == "spert_pl"))
    documents = support.DOCUMENTS if is_document_model else support.segment_documents()
    documents = [replace(d, tags=("NN",) * len(d.words)) for d in documents[:2]]
    settings = flatten_config(support.get_tiny_settings(model_name, {}))
    stages = support.build_stages(tiny_encoder, model_name, schema, preset="small", **settings)
    # KD's stages share one network, and the approximation of PURE shares its entity stage.
    for stage in {"kd": stages[:1], "pure_approx": stages[1:]}.get(model_name, stages):
        encoder = tiny_encoder.build_encoder(stage.marker_init_token_ids, "bfloat16")
        shapes_model, mesh = stage.build_model(encoder, None), create_mesh()
        params = {path: np.zeros(a.shape, "f") for path, a in flatten_params(shapes_model).items()}
        model = ModuleDef(shapes_model).merge_params(params)
        loader = TrainDataLoader(stage, stage.build_training_windows(documents), 0, mesh)
        debias = ["cop", "vop"] if model_name == "onepass" else []
        objectives = build_objectives(debias, stage, stage.model_config, "bfloat16")
        step, batch = TrainStep(stage, model, objectives, 10, mesh), next(loader.iter_epoch(0))
        leaves, structure = jax.tree.flatten((step.init_state(batch), batch, jax.random.key(0)))

        def run_step(*leaves, step=step, structure=structure):
            return jax.tree.leaves(step.run_step(*jax.tree.unflatten(structure, leaves)))

        assert "bf16" in export_function(run_step, *leaves).mlir_module()
        predict_fn = build_lowering_predictor(model, stage.batching)
        assert len(stage.predict_documents(documents, predict_fn, {})) == len(documents)
