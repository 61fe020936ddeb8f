"""A generated form that is rendered, filled in and read back without a server."""

import lxml.html
from starlette.datastructures import FormData
from starlette.requests import Request

from marina.core.step_context import StepContext
from marina.web.forms import Form, read_submission
from marina.web.pages import Site
from testbed.town import values_of

SITE = Site("paper", "marina.web.forms", frame=lambda _: {})
_PAGE = SITE.templates.from_string(
    """{% extends "base.html" %}{% import "forms.html" as forms with context %}
    {% block title %}{{ title }}{% endblock %}{% block head %}{{ forms.head() }}{% endblock %}
    {% block width %}medium{% endblock %}
    {% block content %}{{ forms.generated(form, "/", "", [("Complete", "submit")]) }}
    {% endblock %}"""
)
_REQUEST = {"type": "http", "method": "GET", "path": "/", "query_string": b"", "headers": []}


class FormHarness:
    def __init__(self, spec, owner, inputs, outputs, data=None):
        self._arguments = spec, owner, inputs, outputs, data, StepContext(0)
        self._show(None)

    def _show(self, submission):
        self.form = Form(*self._arguments, submission)
        title = self._arguments[1].id
        self.html = SITE.page(Request(_REQUEST), _PAGE, form=self.form, title=title).body.decode()
        self.page = lxml.html.fromstring(self.html)

    @property
    def fields(self):
        return values_of(self.page.forms[0])

    @property
    def errors(self):
        return {part.key: part.error for part in self.form.errors}

    async def send(self, typed=None, **button):
        """Gives the document, if the form has accepted it."""
        pressed = button or {"do": "submit"}
        posted = FormData(self.fields | (typed or {}) | pressed)
        self._show(await read_submission(posted, keep=None))
        return self.form.document if self.form.is_valid else None
