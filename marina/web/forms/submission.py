"""What the browser has sent: fields, files, and the button that was pressed."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request

from marina.core.refusals import Refusal
from marina.web.forms.parts import Fields
from marina.web.pages import posted, seen_in
from marina.web.pages.requests import restored_in

PREFIX = "data"
_ACTS = ("do", "_background")

# Stores a file, given its name and content, and gives its id. It may refuse.
Keep = Callable[[str, bytes], Awaitable[int]]


@dataclass
class Submission:
    fields: Fields
    action: str = ""  # the value of the page's own button named `do`; empty for "Add" and the like
    focus: str = ""  # the key of the part that has just been changed
    refused_files: dict[str, str] = field(default_factory=dict)  # key -> why
    seen: Fields | None = None  # `Form.seen` of the form that it was typed in
    background: bool = False  # sent by the page's script, while its user types


async def submission_of(request: Request, keep: Keep | None) -> Submission | None:
    """What a request sends to a generated form, or what the kit brings back into one."""
    if request.method == "POST":
        return await read_submission(await posted(request), keep)
    if (restored := restored_in(request)) and any(name == "_seen" for name, _ in restored.fields):
        return await read_submission(
            FormData([*(f for f in restored.fields if f[0] not in _ACTS)]), None
        )
    return None


async def read_submission(form: FormData, keep: Keep | None) -> Submission:
    """Reads a posted form.

    Files are stored at once, so that they survive an error elsewhere in the form.
    """
    texts = {name: text for name, text in form.multi_items() if isinstance(text, str)}
    fields = {n: t.replace("\r\n", "\n") for n, t in texts.items() if n.startswith(f"{PREFIX}/")}
    submission = Submission(fields, texts.get("do", ""), seen=seen_in(form))
    submission.background = "_background" in texts
    for key, upload in form.multi_items():
        if (
            keep
            and isinstance(upload, UploadFile)
            and upload.filename
            and key.startswith(f"{PREFIX}/")
        ):
            name = re.sub(r"[\x00-\x1f]", "", re.split(r"[/\\]", upload.filename)[-1])[-200:]
            try:
                fields[f"{key}/id"] = str(await keep(name, await upload.read()))
                fields[f"{key}/name"] = name
            except Refusal as refusal:
                submission.refused_files[key] = refusal.message
    _rearrange(submission, texts)
    return submission


def _rearrange(submission: Submission, texts: dict[str, str]) -> None:
    fields = submission.fields
    if key := texts.get("add"):
        numbers = fields.get(f"{key}#", "").split()
        last = max((int(n) for n in numbers if re.fullmatch("[0-9]{1,9}", n)), default=0)
        fields[f"{key}#"] = " ".join([*numbers, str(last + 1)])
        submission.focus = f"{key}[{last + 1}]"
    elif removed := texts.get("remove"):
        key, _, number = removed.rpartition("#")
        fields[f"{key}#"] = " ".join(n for n in fields.get(f"{key}#", "").split() if n != number)
        fields.pop(f"{key}[{number}]", None)
        submission.focus = key
    elif key := texts.get("detach"):
        fields[f"{key}/id"] = fields[f"{key}/name"] = ""
        submission.focus = key
