"""Loads a model for an interface whose input is raw text."""

from ovo_jax.errors import InputError
from ovo_jax.files import PathLike
from ovo_jax.inference.extractor import Extractor, load
from ovo_jax.models.interface import Annotation


def load_text_extractor(run: PathLike, entities_from: PathLike | None) -> Extractor:
    """Loads an extractor that does not need to be given entities.

    Args:
        run: A run directory, or its Hugging Face Hub id.
        entities_from: Another run, whose entity model replaces that of `run`.

    Returns:
        The extractor.

    Raises:
        InputError: If a run cannot be loaded, or neither has an entity model.
    """
    extractor = load(run, entities_from=entities_from)
    if Annotation.MENTIONS not in extractor.stages[0].stage.provides:
        raise InputError(
            f"{run} relates entities but does not find them. Set `entities_from` to a run that "
            "finds them."
        )
    return extractor
