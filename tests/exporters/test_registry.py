import csv
import gzip
import json

import networkx
import pytest
from msgspec.structs import replace

import ovo_jax
from ovo_jax.formats.export_signatures import is_exported_file
from tests import support

DOCUMENTS = [
    support.make_document("Hi. [A CRFs] help [B =SUM(A1)].", (0, 1, "helps", 0.9), id="one"),
    support.make_document("[A crfs] help\x01 [B =SUM(A1)]", (0, 1, "helps", 0.6), id="<script>"),
    support.make_document("[A CRFs] beat [A <script>] [B CRFs]", (0, 1, "vs"), (1, 0, "vs")),
]


def export_csv(path):
    ovo_jax.export(path, iter(DOCUMENTS), ["vs"])
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def test_triples_escape_spreadsheet_formulas(tmp_path):
    rows = export_csv(tmp_path / "nodes.triples.csv")
    assert len(rows) == 4
    assert (rows[0]["tail"], rows[0]["sentence"]) == ("'=SUM(A1)", "CRFs help =SUM(A1).")


def test_longest_suffix_selects_node_and_edge_tables_with_matching_ids(tmp_path):
    name_by_id = {row["id"]: row["name"] for row in export_csv(tmp_path / "my.nodes.csv.gz")}
    edges = export_csv(tmp_path / "edges.CSV")
    actual = [{name_by_id[edge["source"]], name_by_id[edge["target"]]} for edge in edges]
    assert actual == [{"CRFs", "'=SUM(A1)"}, {"<script>", "CRFs"}]


def test_sources_fit_a_spreadsheet_cell_and_the_rest_is_counted(tmp_path, caplog):
    ovo_jax.export(tmp_path / "edges.csv", [replace(DOCUMENTS[0], id=str(i)) for i in range(300)])
    [row] = csv.DictReader((tmp_path / "edges.csv").read_text().splitlines())
    assert 32_500 < len(row["sources"]) <= 32_767 and "1 edges have more sources" in caplog.text
    assert len(json.loads(row["sources"])) + int(row["omitted_sources"]) == 300


def test_neo4j_tables_keep_names_and_have_no_backslash_before_a_quote(tmp_path):
    document = support.make_document('"[A -80 C]" \\ cools [B =x]', (0, 1, "cools"))
    for name in ("neo4j_nodes.csv", "a.neo4j.edges.csv"):
        ovo_jax.export(tmp_path / name, [document])
    nodes = csv.DictReader((tmp_path / "neo4j_nodes.csv").read_text().splitlines())
    node_by_id = {node["id:ID"]: (node["name"], node[":LABEL"]) for node in nodes}
    edge_text = (tmp_path / "a.neo4j.edges.csv").read_text()
    [edge] = csv.DictReader(edge_text.splitlines())
    assert node_by_id[edge[":START_ID"]] == ("-80 C", "Entity;A")
    assert node_by_id[edge[":END_ID"]] == ("=x", "Entity;B")
    assert json.loads(edge["sources"])[0]["sentence"] == document.text
    assert '\\"' not in edge_text and "\\\\" not in edge_text


def test_graphml_parses_despite_markup_and_control_characters(tmp_path):
    ovo_jax.export(tmp_path / "graph.graphml", iter(DOCUMENTS), ["vs"])
    graph = networkx.read_graphml(tmp_path / "graph.graphml")
    names = sorted(name for _, name in graph.nodes(data="name"))
    assert names == ["<script>", "=SUM(A1)", "CRFs", "CRFs"]
    assert all(node["label"] == node["name"] for node in graph.nodes.values())
    edges = {edge["label"]: edge for *_, edge in graph.edges(data=True)}
    assert (edges["helps"]["weight"], edges["helps"]["score"]) == (2.0, 0.9)
    assert edges["vs"]["symmetric"] is True and len(json.loads(edges["vs"]["sources"])) == 2


def test_unknown_suffix_lists_the_extensions(tmp_path):
    with pytest.raises(ovo_jax.InputError, match=r"\*\.csv or \*\.html or \*\.graphml"):
        ovo_jax.export(tmp_path / "page.pdf", DOCUMENTS)


@pytest.mark.parametrize(
    ("name", "other_names", "expected_table"),
    [
        ("lymph_nodes.csv", ["edges.csv"], "triples"),
        ("pledges.csv", [], "triples"),
        ("nodes.csv", [], "node"),
        ("a.edges.csv", [], "edge"),
        ("my_graph_nodes.csv", [], "node"),
        ("day1_nodes.csv", ["day1_edges.csv"], "node"),
    ],
)
def test_file_name_selects_the_table(name, other_names, expected_table, tmp_path, caplog):
    with caplog.at_level("INFO", "ovo_jax"):
        ovo_jax.export(tmp_path / name, DOCUMENTS, other_paths=other_names)
    first_column = {"triples": "document,", "node": "id,", "edge": "source,"}[expected_table]
    assert (tmp_path / name).read_text().startswith(first_column)
    assert f"Wrote the {expected_table} table" in caplog.text


@pytest.mark.parametrize("documents", [DOCUMENTS, []])
@pytest.mark.parametrize(
    "name",
    [
        "a.csv.gz",
        "nodes.csv",
        "edges.csv",
        "a.html",
        "a.graphml",
        "a.ttl",
        "neo4j.nodes.csv",
        "neo4j.edges.csv",
    ],
)
def test_every_export_is_recognized_by_content(name, documents, tmp_path):
    ovo_jax.export(tmp_path / name, documents)
    assert is_exported_file(tmp_path / name)


def test_metadata_reaches_edge_sources_and_the_page_as_text(tmp_path):
    metadata = {"<b>url": "<script>x", "pages": [1, None]}
    for name in ("a.graphml", "a.html"):
        ovo_jax.export(tmp_path / name, [replace(DOCUMENTS[0], metadata=metadata)])
    [(*_, sources)] = networkx.read_graphml(tmp_path / "a.graphml").edges(data="sources")
    assert [source["metadata"] for source in json.loads(sources)] == [metadata]
    page = (tmp_path / "a.html").read_text()
    assert "&lt;b&gt;url: &lt;script&gt;x" in page and "pages: [1, null]" in page


@pytest.mark.parametrize(("labels", "expected_count", "expected_f1"), [(None, 1, 1), ((), 2, 0)])
def test_marked_relations_are_symmetric_by_default(labels, expected_count, expected_f1, tmp_path):
    gold = support.make_document("[A CRFs] or [A trees]", (0, 1, "vs"))
    forward, reverse = (
        replace(gold, relations=(ovo_jax.Relation(*pair, "vs", symmetric=True),))
        for pair in [(0, 1), (1, 0)]
    )
    options = {} if labels is None else {"symmetric_labels": labels}
    ovo_jax.export(tmp_path / "a.graphml", [forward, reverse], **options)
    assert networkx.read_graphml(tmp_path / "a.graphml").size() == expected_count
    assert ovo_jax.graph.build([forward, reverse], **options).size() == expected_count
    assert ovo_jax.score([gold], [reverse], **options)["rel"].f1 == expected_f1
