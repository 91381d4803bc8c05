"""The flags that `ovo extract` and `ovo graph` share."""

from pathlib import Path

from absl import flags

from ovo_jax import graph
from ovo_jax.errors import InputError


def define_graph_flags(values: flags.FlagValues, other_outputs: str = "") -> None:
    """Defines --output, --overwrite, --aliases and --min_score.

    Args:
        values: The flags to add them to.
        other_outputs: The start of the list of file names in the help of --output.
    """
    flags.DEFINE_multi_string(
        "output",
        None,
        f"A file to write, which may be repeated: {other_outputs}*.html, *.graphml, *.ttl, *.csv "
        "(triples), *.nodes.csv, *.edges.csv, *neo4j.nodes.csv or *neo4j.edges.csv",
        flag_values=values,
    )
    flags.DEFINE_bool(
        "overwrite", False, "Replace a file that is not an earlier output.", flag_values=values
    )
    flags.DEFINE_string(
        "aliases",
        None,
        "A CSV file of spellings to merge in the graph, with the columns `name` and `alias`.",
        flag_values=values,
    )
    flags.DEFINE_float(
        "min_score",
        0,
        "Drop the entities and relations with a lower score.",
        lower_bound=0,
        upper_bound=1,
        flag_values=values,
    )


def read_aliases(values: flags.FlagValues) -> graph.Aliases | None:
    """Returns the content of the --aliases file, or None without that flag.

    Raises:
        InputError: If the file is invalid, or is also an --output.
    """
    if values.aliases is None:
        return None
    if Path(values.aliases).resolve() in (Path(output).resolve() for output in values.output or ()):
        raise InputError(f"{values.aliases} is the --aliases file. Choose another --output.")
    return graph.read_aliases(values.aliases)
