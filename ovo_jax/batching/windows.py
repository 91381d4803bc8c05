"""Windows, which are the encoder's inputs before packing, and the policy that batches them."""

import dataclasses
import operator
from typing import Any, Generic, Literal, NamedTuple, Self

import jax
import numpy as np
from typing_extensions import TypeVar

# Each model defines NamedTuples of arrays for these. None stands for an absent array or tuple.
CandidateFeatures = TypeVar("CandidateFeatures", default=Any)
TokenFeatures = TypeVar("TokenFeatures", default=Any)
WindowFeatures = TypeVar("WindowFeatures", default=Any)

RowSizes = tuple[tuple[int, int], ...]


class BatchingPolicy(NamedTuple):
    """How a stage's windows are packed into rows.

    Attributes:
        can_split_window: Whether a window's candidates may be spread over several rows, each with
            a copy of its tokens. False for a model whose candidates interact.
        batch_size_unit: What the stage's `batch_size` counts.
        skips_padded_candidates: Whether padded candidates cost the model nothing in inference.
        max_windows_per_row: The size of the window axis of `window_features` and `per_window`.
            With 0 there is no such axis, and a row holds any number of windows.
        row_sizes: If not empty, the usual sizes of a row in inference, as ascending pairs of tokens
            and candidates.
        overflow_row_sizes: The only other sizes, for rare windows with more candidates. The last of
            all the sizes must fit every window.
    """

    can_split_window: bool = True
    batch_size_unit: Literal["candidates", "windows", "tokens"] = "candidates"
    skips_padded_candidates: bool = False
    max_windows_per_row: int = 0
    row_sizes: RowSizes = ()
    overflow_row_sizes: RowSizes = ()


class PoolingGroups(NamedTuple):
    """Sets of tokens that a head pools into one vector each, such as an entity's mentions.

    Attributes:
        group_count: The number of groups.
        members: Pairs of a group index and a token index, of shape `[members, 2]`.
    """

    group_count: int
    members: np.ndarray


@dataclasses.dataclass(frozen=True, kw_only=True)
class Window(Generic[CandidateFeatures, TokenFeatures, WindowFeatures]):
    """A token sequence and the candidates that are scored on it. `len` counts the candidates.

    Windows that are batched together must agree in the structure of their features, and in every
    axis other than `tokens` and `candidates`.

    Attributes:
        input_ids: Token ids, of shape `[tokens]`.
        marker_ids: Ids of levitated markers, of shape `[candidates, markers_per_candidate]`.
        marker_position_ids: The markers' position ids, of the same shape.
        token_indices: The tokens whose states a head reads, of shape `[candidates, indices]`.
            Collation adds the window's offset in its row.
        candidate_features: Arrays of shape `[candidates, ...]`.
        token_features: Arrays of shape `[tokens, ...]`.
        window_features: Arrays with neither axis, such as a padded list of gold pairs. They need
            `BatchingPolicy.max_windows_per_row`.
        pooling_groups: Groups by kind. They need a policy that counts and never splits windows.
        chunk_count: The number of equally long encoder inputs that `input_ids` concatenates.
            Position ids restart in each.
    """

    input_ids: np.ndarray
    marker_ids: np.ndarray
    marker_position_ids: np.ndarray
    token_indices: np.ndarray
    candidate_features: CandidateFeatures
    token_features: TokenFeatures = None  # type: ignore[assignment]
    window_features: WindowFeatures = None  # type: ignore[assignment]
    pooling_groups: dict[str, PoolingGroups] = dataclasses.field(default_factory=dict)
    chunk_count: int = 1

    def __len__(self) -> int:
        return len(self.token_indices)

    @property
    def token_count(self) -> int:
        return len(self.input_ids)

    @property
    def chunk_length(self) -> int:
        return len(self.input_ids) // self.chunk_count

    @property
    def markers_per_candidate(self) -> int:
        return self.marker_ids.shape[1]

    def select_candidates(self, index: Any) -> Self:
        """Returns the same tokens with a subset of the candidates.

        Args:
            index: A NumPy index into the candidate axis.

        Raises:
            ValueError: If there are `window_features`, whose candidate indices would go stale.
        """
        if self.window_features is not None:
            raise ValueError("Cannot select candidates of a window that has window_features.")
        return dataclasses.replace(
            self,
            marker_ids=self.marker_ids[index],
            marker_position_ids=self.marker_position_ids[index],
            token_indices=self.token_indices[index],
            candidate_features=jax.tree.map(operator.itemgetter(index), self.candidate_features),
        )

    def replace_candidate_features(self, **arrays: Any) -> Self:
        """Returns a copy in which the named fields of `candidate_features` are `arrays`."""
        features = self.candidate_features._replace(**arrays)  # type: ignore[attr-defined]
        return dataclasses.replace(self, candidate_features=features)
