"""Every document-level model, from training to extraction."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

import ovo_jax
from ovo_jax import Document, Entity, InputError
from ovo_jax.models.document.kd import StudentStage
from tests import support


def read_metric_names(run_directory, stage_name):
    records = map(json.loads, (run_directory / "metrics.jsonl").read_text().splitlines())
    return {name for record in records if record["stage"] == stage_name for name in record}


@pytest.fixture(scope="module", params=support.DOCUMENT_MODELS)
def model_name(request):
    return request.param


@pytest.fixture(scope="module")
def extractor(model_name, request, train_tiny, tmp_path_factory):
    """A model with OVO that has memorized `support.DOCUMENTS`."""
    if model_name == "atlop":
        return ovo_jax.load(request.getfixturevalue("document_run"))
    run_directory = tmp_path_factory.mktemp(model_name)
    # EIDER's evidence needs more epochs than its relations.
    stage_config = (
        {"epochs": 300, "evaluate_every": 300} if model_name == "eider" else support.OVERFIT
    )
    return train_tiny(run_directory, model=model_name, debias="ovo", stage_config=stage_config)


def test_overfits_a_small_corpus(model_name, extractor):
    scores = extractor.evaluate(support.DOCUMENTS)
    assert scores["rel"].f1 == scores["rel_inter"].f1 == 1 and scores.gold_entities
    assert scores["rel_ign"].ignored == 6
    assert scores["evidence"].f1 == (model_name == "eider")


def test_logs_debiasing_metrics(model_name, extractor):
    stage_name = "teacher" if model_name == "kd" else "relations"
    expected = {"relations/variance", "relations/covariance_ratio", "relations/label_weight/none"}
    assert expected <= read_metric_names(extractor.run.directory, stage_name)


def test_accepts_blank_mentions_unseen_types_and_too_few_entities(extractor):
    entities = (Entity(0, 1, "Task"), Entity(1, 2, "New"))
    documents = [
        Document(text="", entities=()),
        Document(text="x", entities=entities[:1]),
        Document(text=" 🙂", entities=entities),
    ]
    # With the corpus, the batch has a shape that is already compiled.
    for predicted in extractor([*documents, *support.DOCUMENTS]):
        predicted.validate()
        assert predicted.relations is not None


def test_rejects_text_without_entities(extractor):
    with pytest.raises(InputError, match="--entities_from"):
        extractor("Plain text.")


def test_kd_distills_the_teacher_and_finetunes_the_student(train_tiny, tmp_path, monkeypatch):
    spec, teacher_logits = StudentStage.distillation, []

    def record_logits(window, logits):
        teacher_logits.append(np.array(logits))
        return spec.add_logits(window, logits)

    monkeypatch.setattr(StudentStage, "distillation", spec._replace(add_logits=record_logits))
    distant = [replace(d, relations=d.relations[:1]) for d in support.DOCUMENTS[::-1]]
    config = {"finetune": {"learning_rate": 1e-9, "head_learning_rate": 1e-9}, "axial_layers": 0}
    arguments = {"model": "kd", "distant": distant, "dev": "none", "config": config}
    ((teacher, predict_fn, _),) = train_tiny(tmp_path, stages=["teacher"], **arguments).stages
    expected_pairs = teacher.score_pairs(teacher.mark_documents(distant), predict_fn)

    extractor = train_tiny(tmp_path, **arguments)
    for actual, expected in zip(teacher_logits, expected_pairs, strict=True):
        np.testing.assert_allclose(actual, expected.logits, atol=5e-3)
    assert [loaded.stage.name for loaded in extractor.stages] == ["finetune"]
    assert "distillation" in read_metric_names(tmp_path, "student")
    assert "distillation" not in read_metric_names(tmp_path, "finetune")
    teacher_kernel, student_kernel, finetune_kernel = (
        extractor.run.read_weights(stage_name)["bilinear.kernel"]
        for stage_name in ("teacher", "student", "finetune")
    )
    assert abs(finetune_kernel - student_kernel).max() < 1e-7
    assert abs(teacher_kernel - student_kernel).max() > 1e-3
    assert not list(tmp_path.glob("*.logits*"))


def test_trains_on_documents_of_several_shapes(train_tiny, tmp_path):
    long_document = support.make_docred_document(
        "[0 trees] " + "we train here . | " * 20 + "[1 speech] .", (0, 1, "P3", [0]), id="long"
    )
    documents = [*support.DOCUMENTS, long_document]
    stage_config = {"epochs": 100, "evaluate_every": 100, "accumulate": 2}
    extractor = train_tiny(
        tmp_path, model="atlop", data=documents, dev="none", stage_config=stage_config
    )
    assert extractor.evaluate(documents)["rel"].f1 == 1


def test_rejects_unsupported_settings_and_documents(train_tiny, tmp_path):
    with pytest.raises(InputError, match="--distant .*--model=kd"):
        train_tiny(tmp_path, model="atlop", distant=support.DOCUMENTS)
    with pytest.raises(InputError, match="must be a multiple of block"):
        train_tiny(tmp_path, model="atlop", config={"block": 5})
    document = support.make_docred_document(
        " ".join(f"[{index} a]" for index in range(129)), (0, 1, "P1", []), id="big"
    )
    with pytest.raises(InputError, match=r"'big' has 129 entities.*at most 128"):
        train_tiny(tmp_path, model="kd", data=[document])
