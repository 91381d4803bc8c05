"""Named corpora. Each registers itself in the `ovo_jax.corpora` entry-point group."""
