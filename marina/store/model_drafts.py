"""The texts of models that are being edited."""

from msgspec import Struct, structs
from sqlalchemy import Connection, delete, func, insert, select, update

from marina.core.refusals import Cause, Refusal
from marina.store.schema import fetch_all, number, string, tenant_table, text_key
from marina.store.storage import add_bytes, charge_storage, measure

MOST_DRAFTS = 200

model_drafts = tenant_table(
    "model_drafts",
    text_key("token"),
    string("title"),
    string("based_on"),
    string("writer"),
    number("sequence"),
    string("saved_by"),
    number("saved_at"),
    string("text"),
)


class ModelDraft(Struct, frozen=True):
    token: str
    title: str
    based_on: str  # the digest of the loaded version that it began as, if any
    writer: str  # the browser tab that saved it last
    sequence: int  # counts that tab's saves
    saved_by: str
    saved_at: int
    text: str = ""

    @property
    def revision(self) -> str:
        return f"{self.writer}.{self.sequence}"


def list_drafts(connection: Connection, tenant_id: int) -> list[ModelDraft]:
    """Lists them newest first, without their text."""
    query = select(*model_drafts.c[ModelDraft.__struct_fields__[:-1]])
    query = query.filter_by(tenant_id=tenant_id).order_by(model_drafts.c.saved_at.desc())
    return [ModelDraft(*row) for row in connection.execute(query)]


def find_draft(connection: Connection, tenant_id: int, token: str) -> ModelDraft | None:
    query = select(model_drafts).filter_by(tenant_id=tenant_id, token=token)
    return next(iter(fetch_all(connection, ModelDraft, query)), None)


def add_draft(connection: Connection, tenant_id: int, draft: ModelDraft) -> None:
    """Leaves an existing draft with this token as it is."""
    _lock(connection, tenant_id)
    if find_draft(connection, tenant_id, draft.token):
        return
    count = select(func.count()).select_from(model_drafts).filter_by(tenant_id=tenant_id)
    if connection.execute(count).scalar_one() >= MOST_DRAFTS:
        raise Refusal(Cause.QUOTA, f"There may be {MOST_DRAFTS} drafts. Discard one first.")
    charge_storage(connection, tenant_id, len(draft.text.encode()))
    connection.execute(insert(model_drafts).values(tenant_id=tenant_id, **structs.asdict(draft)))


def save_draft(
    connection: Connection, tenant_id: int, draft: ModelDraft, seen: str, copy_token: str
) -> str:
    """Saves over the revision `seen` or the writer's own, and otherwise saves a copy.

    Returns the token under which the text is kept. A save that comes late or twice does nothing.
    """
    _lock(connection, tenant_id)
    for token in (draft.token, copy_token):
        stored = find_draft(connection, tenant_id, token)
        if stored and stored.writer == draft.writer and stored.sequence >= draft.sequence:
            return token
        if stored and (stored.writer == draft.writer or stored.revision == seen):
            _release_storage(connection, tenant_id, token)
            charge_storage(connection, tenant_id, len(draft.text.encode()))
            values = structs.asdict(structs.replace(draft, token=token))
            this = update(model_drafts).filter_by(tenant_id=tenant_id, token=token)
            connection.execute(this.values(**values))
            return token
    if stored:
        raise Refusal(Cause.CONFLICT, "Somebody else is editing the copy of this draft too.")
    add_draft(connection, tenant_id, structs.replace(draft, token=copy_token))
    return copy_token


def delete_draft(connection: Connection, tenant_id: int, token: str, seen: str) -> bool:
    """Returns False, and keeps the draft, if it has changed since the revision `seen`."""
    _lock(connection, tenant_id)
    if (stored := find_draft(connection, tenant_id, token)) and stored.revision != seen:
        return False
    _release_storage(connection, tenant_id, token)
    connection.execute(delete(model_drafts).filter_by(tenant_id=tenant_id, token=token))
    return True


def _lock(connection: Connection, tenant_id: int) -> None:
    """Makes writers of drafts take turns, by the row that each has to change anyway."""
    add_bytes(connection, {tenant_id: 0})


def _release_storage(connection: Connection, tenant_id: int, token: str) -> None:
    this = (model_drafts.c.tenant_id == tenant_id, model_drafts.c.token == token)
    add_bytes(connection, {tenant_id: -measure(connection, model_drafts, *this)})
