"""What was typed in the form that a pane shows."""

from starlette.datastructures import FormData

from marina.web.forms import Submission, read_submission
from marina.web.pages import text_of


async def answers_to(key: str, form: FormData) -> Submission | None:
    """The answers outlast edits of the text, but not a change to another form."""
    return await read_submission(form, None) if text_of(form, "form_key") == key else None
