"""Forms generated from the XSD types of variables. It imports no database and no Ray.

A form's whole state is a flat dictionary of fields. It is first filled from XML, then travels
through the browser, and is what a draft stores. Each request builds the tree of parts from it.

To use it, name this package in the `Site`, and call the macros of forms.html.
"""

from marina.web.forms.display import DisplayValue, show_values
from marina.web.forms.form import Form
from marina.web.forms.labels import readable
from marina.web.forms.submission import Submission, read_submission, submission_of

__all__ = [
    "DisplayValue",
    "Form",
    "Submission",
    "read_submission",
    "readable",
    "show_values",
    "submission_of",
]
