"""Forms generated from the XSD types of variables. It imports no database and no Ray.

A form's whole state is a flat dictionary of fields. It is first filled from XML, then travels
through the browser, and is what a draft stores. Each request builds the tree of parts from it.

To use it, name this package in the `Site`, and call the macros of forms.html.
"""

from router.forms.display import Shown, show_values
from router.forms.form import Form
from router.forms.labels import readable
from router.forms.submission import Submission, read_submission, submission_of

__all__ = [
    "Form",
    "Shown",
    "Submission",
    "read_submission",
    "readable",
    "show_values",
    "submission_of",
]
