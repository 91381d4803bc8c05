"""OVO (Ren et al., 2023) for any classifier, in the manner of an optax transformation.

>>> debias = ovo(num_labels=8)
>>> state = debias.init(features)
>>> loss, state, metrics = debias.loss(state, features, labels, losses, mask, key)
"""

from ovo_jax.debias.covariance import CopConfig
from ovo_jax.debias.fourier import StableNetConfig
from ovo_jax.debias.names import NamesConfig
from ovo_jax.debias.objective import Debias, Objective, cop, none, ovo, stablenet, vop
from ovo_jax.debias.variance import VopConfig

__all__ = [
    "CopConfig",
    "Debias",
    "NamesConfig",
    "Objective",
    "StableNetConfig",
    "VopConfig",
    "cop",
    "none",
    "ovo",
    "stablenet",
    "vop",
]
