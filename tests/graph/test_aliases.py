import csv

import hypothesis
import pytest
from hypothesis import strategies

from ovo_jax import InputError, graph
from tests import support


def read_aliases(text, directory):
    (directory / "a.csv").write_bytes(text.encode())
    return graph.read_aliases(directory / "a.csv")


@pytest.mark.parametrize(
    "text",
    [
        "name,alias\naspirin,ASA\naspirin,acetyl-salicylic acids\n",
        "\ufeffMy drugs\r\nAlias;Name\r\nASA;aspirin\r\n;\r\nacetylsalicylic acid;aspirin\r\n",
        "canonical\talias\talias\ttype\naspirin\tASA\tacetylsalicylic acid\tdrug\n",
        "name,aliases\naspirin,ASA | acetylsalicylic acid\n",
        "name,alias\nASA,acetylsalicylic acid\naspirin,ASA\n",
    ],
)
def test_aliases_merge_and_name_a_node(text, tmp_path):
    document = support.make_document("[Drug ASA] is [Drug Acetylsalicylic acid].")
    [node] = graph.KnowledgeGraph.from_documents([document], (), read_aliases(text, tmp_path)).nodes
    assert (node.name, node.spellings) == ("aspirin", ("ASA", "Acetylsalicylic acid"))


def test_alias_of_one_type_precedes_an_alias_of_all_types(tmp_path):
    aliases = read_aliases("name,alias,type\nA,Adam,\nB,Adam,Drug\n", tmp_path)
    assert [aliases.get_name("Adam", label) for label in ("Drug", "PER")] == ["B", "A"]
    assert aliases.get_name("Adams", "PER") is None


def test_misspelled_type_is_reported(caplog):
    aliases = graph.Aliases([graph.Alias("aspirin", "ASA", "Drugs")])
    graph.KnowledgeGraph.from_documents([support.make_document("[Drug ASA]")], aliases=aliases)
    assert "types of the aliases: ['drugs']" in caplog.text


def test_name_in_the_aliases_replaces_a_long_form():
    document = support.make_document("[M Hidden Markov models] ([M HMMs]) tag.")
    aliases = graph.Aliases([graph.Alias("HMM", "hidden Markov model")])
    [node] = graph.KnowledgeGraph.from_documents([document], aliases=aliases).nodes
    assert node.name == "HMM"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("aspirin,ASA\n", "no `name` column"),
        ("name,other\naspirin,ASA\n", "no `alias` column"),
        ("name,alias\n,ASA\n", "a.csv:2: the `name` is empty"),
        ("name,alias\na,x\nb,X\n", "a.csv:3: 'X' is an alias of 'b', and at .*a.csv:2 of 'a'"),
        ("name,alias\na,b\nb,a\n", "aliases of each other"),
        ("name,alias\n2,4-D,x\n", "a.csv:2: 3 cells"),
    ],
)
def test_invalid_file_is_refused(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_aliases(text, tmp_path)


@hypothesis.settings(max_examples=25, derandomize=True, deadline=None)
@hypothesis.given(
    strategies.text('ab1é-+,;"\t\n ').map(lambda text: f"x{text}x"), strategies.sampled_from(",;\t")
)
def test_any_alias_that_the_csv_module_writes_is_read(tmp_path_factory, alias, delimiter):
    with (path := tmp_path_factory.getbasetemp() / "aliases.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("name", "alias"), ("Name", alias)])
    document = support.make_document(f"[M {alias}]")
    [node] = graph.KnowledgeGraph.from_documents([document], (), graph.read_aliases(path)).nodes
    assert node.name == "Name"
