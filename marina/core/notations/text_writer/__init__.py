"""Writes a specification as text, as briefly as it reads back the same."""

from marina.core.notations.text_writer.models import write_text

__all__ = ["write_text"]
