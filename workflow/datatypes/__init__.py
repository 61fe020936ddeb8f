"""The types of case data: checking values, describing types, and converting to and from JSON."""

from workflow.datatypes.describing import shape_of
from workflow.datatypes.validation import check_value, schema_error

__all__ = ["check_value", "schema_error", "shape_of"]
