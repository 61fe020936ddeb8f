"""Reads models written as text (YAML). `docs/text.md` describes the notation."""

from marina.core.notations.text.json_schema import model_schema
from marina.core.notations.text.models import read_drafts, task_lines

__all__ = ["model_schema", "read_drafts", "task_lines"]
