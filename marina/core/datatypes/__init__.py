"""The types of case data: checking values, describing types, and converting to and from JSON."""

from marina.core.datatypes.cells import from_text_cells, json_from_cells
from marina.core.datatypes.json_in import from_json, values_from_json
from marina.core.datatypes.json_out import to_json
from marina.core.datatypes.json_schemas import json_schema
from marina.core.datatypes.samples import sample_document, sample_value
from marina.core.datatypes.validation import check_value, schema_error
from marina.core.datatypes.xsd_shapes import shape_of

__all__ = [
    "check_value",
    "from_json",
    "from_text_cells",
    "json_from_cells",
    "json_schema",
    "sample_document",
    "sample_value",
    "schema_error",
    "shape_of",
    "to_json",
    "values_from_json",
]
