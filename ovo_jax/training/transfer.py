"""Carries a trained run's labels, and their parameters, over to a larger schema."""

import logging
from collections.abc import Hashable, Sequence

import numpy as np
from msgspec.structs import replace

from ovo_jax.documents import Schema, match_label_case
from ovo_jax.models.interface import LabelAxis
from ovo_jax.nn.params import Params

logger = logging.getLogger(__name__)


def match_schema_case(source: Schema, schema: Schema) -> Schema:
    """Returns `source` with its labels in the same order, and in the letter case of `schema`."""
    return replace(
        source,
        entities=tuple(match_label_case(label, schema.entities) for label in source.entities),
        relations=tuple(match_label_case(label, schema.relations) for label in source.relations),
        symmetric=tuple(match_label_case(label, schema.relations) for label in source.symmetric),
        negated=tuple(match_label_case(label, schema.relations) for label in source.negated),
    )


def merge_schemas(source: Schema, schema: Schema) -> Schema:
    """Returns the union of the labels, tags and segmentation rules of `source` and `schema`."""
    source = match_schema_case(source, schema)
    fields = {}
    for name in Schema.__struct_fields__:
        first, second = getattr(source, name), getattr(schema, name)
        fields[name] = (
            first or second if isinstance(first, bool) else tuple(sorted({*first, *second}))
        )
    return replace(schema, **fields)


def transfer_params(
    source_params: Params,
    source_axes: Sequence[LabelAxis],
    initial_params: Params,
    axes: Sequence[LabelAxis],
) -> Params:
    """Copies trained values into a new model's parameters.

    Args:
        source_params: The trained parameters.
        source_axes: The label axes of their stage.
        initial_params: The new model's parameters.
        axes: The label axes of its stage.

    Returns:
        `initial_params` with every entry that has a counterpart in `source_params` replaced.
    """
    params, new_paths = dict(initial_params), []
    for path, initial in initial_params.items():
        source = source_params.get(path)
        if source is None or source.ndim != initial.ndim:
            new_paths.append(path)
            continue
        source_keys = _list_entry_keys(path, source.shape, source_axes)
        keys = _list_entry_keys(path, initial.shape, axes)
        if source_keys == keys:
            params[path] = source
        elif [count for count, _ in source_keys] != [count for count, _ in keys]:
            new_paths.append(path)
        else:
            source_indices, indices = zip(*map(_match_indices, source_keys, keys), strict=True)
            params[path] = np.array(initial)
            params[path][np.ix_(*indices)] = source[np.ix_(*source_indices)]
    if new_paths:
        logger.info("These parameters are not in the initial run: %s.", ", ".join(new_paths))
    return params


# The number of an axis's leading entries that have no key, and the keys of the others.
_AxisKeys = tuple[int, tuple[Hashable, ...]]


def _list_entry_keys(
    path: str, shape: tuple[int, ...], axes: Sequence[LabelAxis]
) -> list[_AxisKeys]:
    results: list[_AxisKeys] = [(size, ()) for size in shape]
    for prefix, keys, axis in axes:
        if f"{path}.".startswith(f"{prefix}."):
            results[axis] = shape[axis] - len(keys), tuple(keys)
    return results


def _match_indices(source: _AxisKeys, target: _AxisKeys) -> tuple[list[int], list[int]]:
    """Returns the indices of the shared entries in `source`, and in `target`."""
    (count, source_keys), (_, keys) = source, target
    source_index_by_key = {key: index for index, key in enumerate(source_keys, count)}
    indices = [index for index, key in enumerate(keys, count) if key in source_index_by_key]
    source_indices = [source_index_by_key[keys[index - count]] for index in indices]
    return [*range(count), *source_indices], [*range(count), *indices]
