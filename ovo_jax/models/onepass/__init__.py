"""`onepass`: mentions, coreference and relations from one encoder pass for each window."""

from ovo_jax.evaluation.constraints import ModelConstraints
from ovo_jax.models.config import SMALL_ENCODER, override_config
from ovo_jax.models.interface import ModelSpec
from ovo_jax.models.onepass.config import Config, JointConfig, fit_config
from ovo_jax.models.onepass.stage import JointStage

_WORDS_PER_TOKEN = 0.8  # In English. `ovo check` loads no tokenizer.

SMALL = Config(
    encoder=SMALL_ENCODER,
    joint=JointConfig(
        epochs=14,
        evaluate_every=2,
        least_steps=600,
        batch_size=320,
        learning_rate=1.5e-4,
        head_learning_rate=6e-4,
        train_word_embeddings=False,
    ),
)


BASE = override_config(
    SMALL,
    {
        "encoder": "FacebookAI/roberta-base",
        "joint": {"learning_rate": 4e-5, "head_learning_rate": 4e-4, "pair_size": 256},
    },
)


def _get_constraints(config: Config) -> ModelConstraints:
    task = config.task
    return ModelConstraints(
        relation_scope=task.scope or "document",
        max_span_width=task.max_width,
        max_labels_per_pair=1 if task.multi_label is False else None,
        max_relation_distance=round(config.joint.window_length * _WORDS_PER_TOKEN),
        has_ordered_pairs=False,
    )


MODEL_SPEC = ModelSpec(
    {"base": BASE, "small": SMALL}, [JointStage], _get_constraints, fit_config=fit_config
)
