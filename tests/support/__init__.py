"""Shared test data and builders."""

from tests.support.corpora import (
    CORPUS,
    DOCUMENT_SCHEMA,
    DOCUMENTS,
    SCHEMA,
    get_facts,
    make_docred_document,
    make_document,
    make_tacred_record,
    segment_documents,
)
from tests.support.encoders import ENCODER, VOCABULARY, make_flax_params, write_encoder
from tests.support.models import (
    DOCUMENT_MODELS,
    ONEPASS_OVERFIT,
    OVERFIT,
    SHORT_STEPS,
    build_stages,
    get_tiny_settings,
    make_batch,
    make_random_window,
)
from tests.support.servers import find_free_port, serve_on_loopback

__all__ = [
    "CORPUS",
    "DOCUMENTS",
    "DOCUMENT_MODELS",
    "DOCUMENT_SCHEMA",
    "ENCODER",
    "ONEPASS_OVERFIT",
    "OVERFIT",
    "SCHEMA",
    "SHORT_STEPS",
    "VOCABULARY",
    "build_stages",
    "find_free_port",
    "get_facts",
    "get_tiny_settings",
    "make_batch",
    "make_docred_document",
    "make_document",
    "make_flax_params",
    "make_random_window",
    "make_tacred_record",
    "segment_documents",
    "serve_on_loopback",
    "write_encoder",
]
