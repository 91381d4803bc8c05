import pytest
from msgspec.structs import replace

from ovo_jax import Mention, graph
from tests import support

DEFINITION = "[M Conditional random fields] ([M CRFs]) tag."


def list_spellings(*documents):
    documents = [support.make_document(d) if isinstance(d, str) else d for d in documents]
    nodes = graph.KnowledgeGraph.from_documents(documents).nodes
    assert nodes == graph.KnowledgeGraph.from_documents(documents[::-1]).nodes
    assert all(node.id == graph.compute_node_id(node.name, node.type) for node in nodes)
    return {node.name: set(node.spellings) for node in nodes}


@pytest.mark.parametrize(
    "names",
    [
        "neural net|Neural Nets|neural-nets",
        "CRF|CRFs|crf",
        "IL-2|IL2|IL 2|IL - 2|IL\u20112",
        "data base|databases",
        "ontology|ontologies",
        "virus|viruses",
        "bias|biases",
        "analysis|analyses",
        "cache|caches",
        "corpus|corpora|the corpus|The corpus",
        "Parkinson's disease|Parkinson disease",
    ],
)
def test_spellings_of_one_name_merge(names):
    actual = list_spellings(*(f"[M {name}]" for name in names.split("|")))
    assert list(actual.values()) == [set(names.split("|"))]


@pytest.mark.parametrize(
    "names",
    [
        "IL-2|IL-3|IL-23|IL-2-3|IL-2.3",
        "C|C++|C#",
        "CD4|CD4+|CD4-",
        "CD4 cells|CD4- cells|CD4+ cells",
        "-80 C|80 C|\u221270 C|70 C",
        "1e-5|1e5",
        "NO|NOS",
        "1990|1990s",
        "new|news",
        "The Who|WHO",
    ],
)
def test_different_names_stay_separate(names):
    assert (
        len(list_spellings(*(f"[M {name}]" for name in names.split("|")))) == names.count("|") + 1
    )


def test_names_of_persons_have_no_plural():
    assert len(list_spellings("[PER Adam] met [PER Adams].")) == 2


def test_node_id_is_the_same_in_every_release():
    assert graph.compute_node_id("Conditional-Random-Field", "Method") == "nfca5cd74c06d1a68"


@pytest.mark.parametrize(
    "definition",
    [
        DEFINITION,
        "[M Conditional random fields (CRFs)] tag.",
        "[M Conditional random fields ( CRFs )] tag.",
        "[M Conditional random\nfields] ([M CRF]; Lafferty, 2001) tag.",
        "[M CRFs] ([M Conditional random fields]) tag.",
    ],
)
def test_defined_abbreviation_merges_in_all_documents(definition):
    actual = list_spellings(f"{definition} A [M CRF] chunks.", "[M CRFs] parse.")
    assert list(actual) == ["Conditional random fields"]


def test_ambiguous_abbreviation_follows_its_document():
    other = "The [M case report form] ([M CRF]) is long."
    assert list_spellings(DEFINITION, other, "A [M CRF].") == {
        "Conditional random fields": {"Conditional random fields", "CRFs"},
        "case report form": {"case report form", "CRF"},
        "CRF": {"CRF"},
    }


@pytest.mark.parametrize(
    "text",
    [
        "[M IL-12] ([M IL-2])",
        "[M interleukin 2] ([M IL])",
        "[M CD4+] ([M CD4])",
        "[M decision trees] ([M CART])",
        "[M linear conditional random fields] ([M CRFs])",
        "Mean average precision (MAP) is a [M mean average precision], not a [M map].",
    ],
)
def test_other_parentheses_do_not_merge(text):
    assert len(list_spellings(text)) == 2


def test_coreference_merges_only_within_its_document():
    document = support.make_document("[Generic A tool] helps. [M Zork] tags. [Generic It] parses.")
    document = replace(document, clusters=(tuple(e.spans[0] for e in document.entities),))
    actual = list_spellings(document, "[Generic It] fails.")
    assert actual == {"Zork": {"A tool", "Zork", "It"}, "It": {"It"}}


def test_coreference_does_not_merge_across_numbers():
    document = support.make_document("[M IL-2] and [M IL-3]")
    document = replace(document, clusters=(tuple(e.spans[0] for e in document.entities),))
    assert len(list_spellings(document)) == 2


def test_entity_with_several_mentions_takes_its_full_name():
    document = support.make_document("[PER She] won. [PER Curie] is [PER Marie Curie].")
    mentions = tuple(Mention(entity.start, entity.end) for entity in document.entities)
    document = replace(document, entities=(replace(document.entities[0], mentions=mentions),))
    assert list_spellings(document) == {"Marie Curie": {"She", "Curie", "Marie Curie"}}
