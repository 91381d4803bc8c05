import json
import shutil
from pathlib import Path

import pytest

import ovo_jax
from tests import support


def test_evaluate_and_score_agree(run_cli, sentence_run):
    flags = "--predictions=predicted.jsonl", "--symmetric=twice", "--json"
    _, evaluate_output, _ = run_cli("evaluate", f"--run={sentence_run}", "--data=data", *flags)
    _, score_output, _ = run_cli(
        "score", "--gold=data/test.json", "--symmetric_labels=versus", *flags
    )
    scores = json.loads(evaluate_output)
    assert scores.pop("confidence")["rel"]["threshold"]["precision"] >= 0.9
    assert scores == json.loads(score_output)
    assert scores["rel"]["gold"] == 8 and scores["rel"]["labels"]["VERSUS"]["gold"] == 4
    assert scores["rules"] == {
        "symmetric": "twice",
        "symmetric_labels": ["VERSUS"],
        "gold_entities": False,
    }
    assert scores["ent"]["f1"] > 0.9


@pytest.mark.parametrize("command", ["evaluate --data=data --predictions", "extract data --output"])
def test_output_cannot_replace_a_file_of_the_run(command, run_cli, sentence_run):
    shutil.copytree(sentence_run, "run")
    status, _, stderr = run_cli(*f"{command}=run/metrics.jsonl --run=run".split())
    assert status == 2 and "one of the inputs" in stderr


def test_errors_page_shows_only_the_wrong_sentences(run_cli, sentence_run):
    mislabeled = support.make_document(
        "For [Method speech recognition] we train [Method neural nets].", id="<b>"
    )
    ovo_jax.write("gold.jsonl", [support.CORPUS[3], mislabeled])
    flags = f"--run={sentence_run}", "--data=gold.jsonl", "--errors=errors.html"
    assert run_cli("evaluate", *flags)[0] == 0
    page = Path("errors.html").read_text()
    assert page.count('<div class="pair">') == 1 and "Kernels" not in page and "&lt;b&gt;" in page
    assert page.count('class="bar flagged"') == 2 and page.count("backward flagged") == 1
    assert page.count("<svg") == 4 and "training examples" in page


def test_min_score_drops_predictions_before_scoring(run_cli, sentence_run):
    flags = f"--run={sentence_run}", "--data=data", "--json", "--min_score=1"
    assert json.loads(run_cli("evaluate", *flags)[1])["ent"]["predicted"] == 0


def test_robustness_reaches_the_json_and_the_page(run_cli, sentence_run, caplog):
    flags = f"--run={sentence_run}", "--robustness", "--json", "--errors=errors.html"
    report = json.loads(run_cli("evaluate", "--data=data", *flags)[1])["robustness"]
    assert report["attacks"]["substitute"]["rel"]["f1"] < report["attacks"]["clean"]["rel"]["f1"]
    assert [report["facts"][key]["rel"]["gold"] for key in ("seen", "unseen")] == [6, 0]
    assert "<td>substitute</td>" in Path("errors.html").read_text()
    _, stdout, _ = run_cli("evaluate", "--data=data/test.json", *flags)
    assert (
        list(json.loads(stdout)["robustness"]) == ["attacks", "frequency"]
        and "--train" in caplog.text
    )


def test_attack_applies_to_a_joint_model(run_cli, sentence_run):
    Path("names.txt").write_text("\n".join(f"n{index}" for index in range(15)))
    command = "evaluate", f"--run={sentence_run}", "--data=data", "--json", "--attack=substitute"
    status, stdout, _ = run_cli(*command, "--names=names.txt", "--predictions=predicted.jsonl")
    assert status == 0 and json.loads(stdout)["rel"]["gold"] == 6
    assert ovo_jax.read("predicted.jsonl")[1].text == "For n0 we train n10 ."
    assert "--names" in run_cli(*command)[2]


def test_predictions_do_not_replace_annotations(run_cli, sentence_run):
    ovo_jax.write("gold.jsonl", support.CORPUS)
    flags = f"--run={sentence_run}", "--data=data", "--predictions=gold.jsonl"
    status, _, stderr = run_cli("evaluate", *flags)
    assert status == 2 and "--overwrite" in stderr
    assert ovo_jax.read("gold.jsonl")[0].entities[0].score is None


def test_earlier_predictions_without_any_relation_are_replaced(run_cli, sentence_run):
    ovo_jax.write("single.jsonl", [support.make_document("We train [Method trees].")])
    flags = "--data=single.jsonl", "--gold_entities", "--predictions=predicted.jsonl"
    for _ in range(2):
        assert run_cli("evaluate", f"--run={sentence_run}", *flags)[0] == 0
    assert ovo_jax.read("predicted.jsonl")[0].relations == ()
