import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ovo_jax import InputError
from ovo_jax.formats.schema_file import AnnotationSchema, RelationType, read_schema


@pytest.fixture(scope="module")
def parse_schema(tmp_path_factory):
    directory = tmp_path_factory.mktemp("schemas")

    def write_and_read(text, name="schema.yaml"):
        (directory / name).write_bytes(text.encode())
        return read_schema(directory / name)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "entities: {NO: , Gas: }\nrelations: {ON: {head: [NO, Gas], symmetric: true}}",
        "\ufeffEntities: NO, Gas\r\n\r\nRelations:\r\n  ON:\r\n    Head: no, gas\r\n"
        "    Symmetric: Yes\r\n",
        "entities: [NO, Gas]\nrelations:\n- ON: {head: [NO, Gas], symmetric: TRUE}",
    ],
)
def test_spellings_of_one_schema(text, parse_schema):
    relation = RelationType(head=("NO", "Gas"), symmetric=True)
    assert parse_schema(text) == AnnotationSchema({"NO": "", "Gas": ""}, {"ON": relation})


def test_reads_a_spert_types_file(parse_schema):
    types = {"entities": {"Loc": {"short": "L", "verbose": "Location"}}, "relations": {}}
    assert parse_schema(json.dumps(types, indent="\t"), "t.json").entities == {"Loc": "Location"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a mapping"),
        ("entity: [A]", "Unknown section 'entity'"),
        ("relations: [R]", "`entities` is empty"),
        ("entities:\n  A: x\n  a: y", "'a' occurs twice"),
        ("entities:\n  A: e.g.: x", "schema.yaml:2: invalid YAML"),
        ("entities: [[A]]", "not a valid name"),
        ("entities: [Drug]\nrelations: {R: {head: Drugs}}", "Did you mean 'Drug'"),
        ("entities: [A]\nrelations: {R: {symetric: true}}", "Did you mean 'symmetric'"),
        ("entities: [A]\nrelations: {R: {symmetric: maybe}}", "true or false"),
    ],
)
def test_invalid_schema_names_the_cause(text, message, parse_schema):
    with pytest.raises(InputError, match=message):
        parse_schema(text)


@given(st.dictionaries(st.text("no1:#é'", min_size=1), st.text("a:#'"), min_size=1, max_size=3))
def test_yaml_and_json_keep_any_label(parse_schema, entities):
    content = {"entities": entities}
    assert parse_schema(yaml.safe_dump(content)).entities == entities
    assert parse_schema(json.dumps(content), "schema.json").entities == entities
