import json

import pytest

from ovo_jax.training.options import TrainOptions
from ovo_jax.training.plan import build_training_plan
from tests import support

DOCUMENTS = [
    support.make_document(f"[Method M{index}] {verb} [Task tagging].", (0, 1, label))
    for index in range(3)
    for verb, label in [("does not help", "USELESS-FOR"), ("helps", "USED-FOR")]
]


@pytest.fixture
def build_plan(toy_options, tmp_path):
    options = toy_options | {"data": DOCUMENTS, "dev": "none", "output": tmp_path / "run"}
    return lambda: build_training_plan(TrainOptions(**options))


def test_run_stores_its_negated_labels_and_resumes_without_them(build_plan):
    plan = build_plan()
    plan.run.create(plan.manifest, plan.context.tokenizer)
    path = plan.run.directory / "run.json"
    manifest = json.loads(path.read_text())
    assert manifest["recipe"]["schema"].pop("negated") == ["USELESS-FOR"]
    assert build_plan().manifest.recipe.schema.negated == ("USELESS-FOR",)

    path.write_text(json.dumps(manifest))
    assert build_plan().manifest.recipe.schema.negated == ()
