"""Output files for other programs, selected by file name suffix."""

from ovo_jax.exporters.content import ExportContent
from ovo_jax.exporters.registry import FILE_EXTENSIONS, export, write_export

__all__ = ["FILE_EXTENSIONS", "ExportContent", "export", "write_export"]
