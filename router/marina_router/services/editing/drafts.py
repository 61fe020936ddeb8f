"""Starting, saving and discarding drafts. Every administrator of a tenant sees all of them."""

import hashlib
import re
import secrets
from importlib.resources import files

from marina.analysis.editing.outline import editable_text, plain_lines
from marina.core.refusals import Cause, Refusal
from marina.runtime.background import now_ms
from marina.store import model_drafts
from marina.store.model_drafts import ModelDraft as ModelDraft
from marina_router.routing.router import Tenant
from marina_router.services import specifications
from marina_router.services.records import Person, SpecificationRecord

DRAFT_BYTES = 1024 * 1024
SANDBOX_SECONDS = 10.0
# The models to start from, each with a title and what it shows.
TEMPLATES = {
    "minimal": ("One task", "The least that runs. Add your own tasks below it."),
    "approval": ("Approval", "A check, a choice by amount, and a second pair of eyes."),
    "parallel": ("Parallel work", "Two tasks at once, with a deadline and a reminder."),
    "payment": ("Payment", "A calculation, and a message that races a timer."),
}


def checked_text(text: str) -> str:
    text = plain_lines(text)
    if len(text.encode()) > DRAFT_BYTES:
        message = f"The editor takes {DRAFT_BYTES >> 20} MB. Upload a larger model as a file."
        raise Refusal(Cause.LIMIT, message)
    return text


def _title(text: str) -> str:
    """Also of a text that is half typed."""
    found = (re.search(rf"^{key}: *([^\n#]{{1,80}})", text, re.M) for key in ("title", "model"))
    return next(filter(None, (one[1].strip(" \"'") for one in found if one)), "Untitled")


async def all_drafts(tenant: Tenant) -> list[ModelDraft]:
    return await tenant.read(model_drafts.list_drafts)


async def draft_of(tenant: Tenant, token: str) -> ModelDraft:
    if draft := await tenant.read_large(model_drafts.find_draft, token):
        return draft
    raise Refusal(Cause.NOT_FOUND, "There is no such draft. It may be published or discarded.")


async def start_from_template(tenant: Tenant, person: Person, name: str) -> str:
    if name not in TEMPLATES:
        raise Refusal(Cause.NOT_FOUND, "There is no such template.")
    text = (files(__package__) / "templates" / f"{name}.yaml").read_text(encoding="utf-8")
    return await _start(tenant, person, text, "")


async def start_from_model(tenant: Tenant, person: Person, record: SpecificationRecord) -> str:
    """Returns the draft of this version that the person was last working on, or a new one."""
    for draft in await all_drafts(tenant):
        if (draft.based_on, draft.saved_by) == (record.digest, person.login):
            return draft.token
    source = await specifications.source_of(tenant, record)
    run = tenant.router.sandbox.run
    text = await run(editable_text, source, tenant=tenant.id, seconds=SANDBOX_SECONDS)
    return await _start(tenant, person, checked_text(text), record.digest)


async def _start(tenant: Tenant, person: Person, text: str, based_on: str) -> str:
    token = secrets.token_hex(8)
    draft = ModelDraft(token, _title(text), based_on, "", 0, person.login, now_ms(), text)
    await tenant.router.database.write(model_drafts.add_draft, tenant.id, draft)
    return token


async def save(
    tenant: Tenant, person: Person, token: str, text: str, based_on: str, seen: str, revision: str
) -> str:
    """Saves a text as `revision`: a tab's name, a dot and its count of saves.

    Returns the draft's token. It is a copy's if another tab has saved since the revision `seen`.
    """
    if not (parts := re.fullmatch(r"(\w{1,40})\.([0-9]{1,9})", revision)) or len(based_on) > 64:
        raise Refusal(Cause.INVALID, "The request is not the editor's. Reload the page.")
    text, writer, sequence = checked_text(text), parts[1], int(parts[2])
    draft = ModelDraft(
        token, _title(text), based_on, writer, sequence, person.login, now_ms(), text
    )
    copy = hashlib.sha256(f"{token} {writer}".encode()).hexdigest()[:16]
    return await tenant.router.database.write(model_drafts.save_draft, tenant.id, draft, seen, copy)


async def discard(tenant: Tenant, token: str, seen: str) -> bool:
    """Returns False, and keeps the draft, if it has changed since the revision `seen`."""
    return await tenant.router.database.write(model_drafts.delete_draft, tenant.id, token, seen)
