"""The files that tenants have uploaded. An unloaded one stays, for the history of its cases."""

import hashlib

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from marina.core.model import Specification
from marina.core.refusals import Cause, Refusal
from marina.store import audit
from marina.store.packed_models import LARGEST_DOCUMENT, ParsedFile, pack, store_packed
from marina.store.schema import DatabaseNow, fetch_all
from marina.store.storage import charge_storage
from marina.store.tables import admissions, specifications
from marina.store.tenants import (
    ALL_VERSIONS_FROM,
    CLOSED,
    UNLIMITED,
    WHOLE_TENANT,
    all_versions,
    open_admission,
    read_tenant,
)


class SpecificationRecord(Struct, frozen=True):
    id: int  # internal, and never reused
    key: str
    identifier: str
    uri: str
    version: str
    name: str
    documentation: str
    digest: str
    position: int
    uploaded_at: int
    unloaded_at: int
    notation: str = ""  # "yaml" or "bpmn", if it was not uploaded as YAWL

    def __str__(self) -> str:
        return f"{self.uri} version {self.version}"


class Admission(Struct, frozen=True):
    open_cases: int
    launched: int
    ceiling: int


_RECORD = select(*specifications.c[SpecificationRecord.__struct_fields__])


def list_specifications(
    connection: Connection, tenant_id: int, unloaded_too: bool = False
) -> list[SpecificationRecord]:
    query = _RECORD.where(specifications.c.tenant_id == tenant_id).order_by(specifications.c.id)
    if not unloaded_too:
        query = query.where(specifications.c.unloaded_at == 0)
    return fetch_all(connection, SpecificationRecord, query)


def find_specification(
    connection: Connection, tenant_id: int, specification_id: int
) -> SpecificationRecord | None:
    mine = (specifications.c.tenant_id == tenant_id, specifications.c.id == specification_id)
    row = connection.execute(_RECORD.where(*mine)).first()
    return msgspec.convert(row, SpecificationRecord, from_attributes=True) if row else None


def read_document(connection: Connection, specification_id: int) -> str:
    query = select(specifications.c.document).where(specifications.c.id == specification_id)
    document: str = connection.execute(query).scalar_one()
    return document


def documents_contain(connection: Connection, ids: list[int], text: str) -> dict[int, bool]:
    """Says for each of these specifications whether its file has this text. It reads them all."""
    query = select(specifications.c.id, specifications.c.document.contains(text))
    return dict(connection.execute(query.where(specifications.c.id.in_(ids))).all())


def read_source(connection: Connection, specification_id: int) -> str:
    """Reads the file as its author wrote it, in whichever notation."""
    query = select(specifications.c.source).where(specifications.c.id == specification_id)
    source: str = connection.execute(query).scalar_one()
    return source or read_document(connection, specification_id)


def read_warnings(connection: Connection, specification_id: int) -> list[str]:
    query = select(specifications.c.warnings).where(specifications.c.id == specification_id)
    return connection.scalar(query) or []


def add_specifications(
    connection: Connection,
    tenant_id: int,
    document: str,
    models: list[Specification],
    notation: str = "",
    source: str = "",
) -> list[SpecificationRecord]:
    """Adds all specifications of a file, or none. Call `revise` first, to keep the quota exact."""
    quotas = read_tenant(connection, tenant_id).settings.quotas
    taken = {(record.key, record.version) for record in list_specifications(connection, tenant_id)}
    digest = hashlib.sha256(document.encode()).hexdigest()
    added = []
    for position, model in enumerate(models):
        key = model.identifier or model.uri
        if (key, model.version) in taken:
            raise Refusal(
                Cause.CONFLICT,
                f"{model.uri} version {model.version} is already loaded."
                " Unload it, or give the new file a higher version.",
            )
        if len(taken) >= quotas.specifications:
            raise Refusal(
                Cause.QUOTA,
                f"This tenant may have {quotas.specifications} specifications. Unload one first.",
            )
        charge_storage(connection, tenant_id, len(document.encode()) + len(source.encode()))
        taken.add((key, model.version))
        row = insert(specifications).values(
            tenant_id=tenant_id,
            key=key,
            identifier=model.identifier,
            uri=model.uri,
            version=model.version,
            name=model.name or model.title,
            documentation=model.documentation,
            digest=digest,
            position=position,
            uploaded_at=DatabaseNow(),
            document=document,
            notation=notation,
            source=source,
            warnings=list(model.warnings) if source else [],
        )
        stored = connection.execute(row.returning(*_RECORD.selected_columns)).one()
        open_admission(connection, tenant_id, stored.id, UNLIMITED)
        total = select(admissions).filter_by(
            tenant_id=tenant_id, specification_id=all_versions(key)
        )
        if not connection.execute(total).first():
            ceiling = quotas.open_cases_per_specification
            open_admission(connection, tenant_id, all_versions(key), ceiling)
        added.append(msgspec.convert(stored, SpecificationRecord, from_attributes=True))
        subject = f"model/{model.uri}"
        audit.record(
            connection, tenant_id, "model.upload", subject, version=model.version, sha256=digest
        )
    # The models of another notation are not those that its stored document gives.
    if not source and len(document) <= LARGEST_DOCUMENT:
        store_packed(connection, tenant_id, digest, pack(ParsedFile.of(document, models)))
    return added


def unload_specification(
    connection: Connection, tenant_id: int, record: SpecificationRecord
) -> None:
    """Unloads a specification without open cases. It waits for, and then bars, every launch."""
    open_cases = connection.scalar(
        update(admissions)
        .where(admissions.c.tenant_id == tenant_id, admissions.c.specification_id == record.id)
        .values(ceiling=CLOSED)
        .returning(admissions.c.open_cases)
    )
    if open_cases:
        raise Refusal(
            Cause.CONFLICT,
            f"Cannot unload {record}: it has {open_cases} open cases. Finish or cancel them first.",
        )
    connection.execute(
        update(specifications)
        .where(specifications.c.id == record.id, specifications.c.unloaded_at == 0)
        .values(unloaded_at=DatabaseNow())
    )
    audit.record(
        connection, tenant_id, "model.unload", f"model/{record.uri}", version=record.version
    )


_ADMISSIONS = select(admissions).where(admissions.c.tenant_id == bindparam("tenant"))


def read_admissions(connection: Connection, tenant_id: int) -> dict[int, Admission]:
    """Returns the case counts by version, with totals under `all_versions` and `WHOLE_TENANT`."""
    rows = connection.execute(_ADMISSIONS, {"tenant": tenant_id})
    return {r.specification_id: Admission(r.open_cases, r.launched, r.ceiling) for r in rows}


def count_cases(
    connection: Connection, tenant_id: int, specification_id: int, opened: int, launched: int
) -> None:
    """Changes the counts outside an engine's commit, and locks their rows in that one's order."""
    key = connection.execute(select(specifications.c.key).filter_by(id=specification_id))
    counts = update(admissions).values(
        open_cases=admissions.c.open_cases + opened, launched=admissions.c.launched + launched
    )
    for scope in (WHOLE_TENANT, specification_id, all_versions(key.scalar_one())):
        connection.execute(counts.filter_by(tenant_id=tenant_id, specification_id=scope))


def add_up_versions(connection: Connection, tenant_id: int) -> None:
    """Makes the rows for `all_versions` from those of the versions, while no case can change."""
    mine, scope = admissions.c.tenant_id == tenant_id, admissions.c.specification_id
    connection.execute(delete(admissions).where(mine, scope >= ALL_VERSIONS_FROM))
    loaded = update(admissions).where(mine, scope != WHOLE_TENANT, admissions.c.ceiling != CLOSED)
    connection.execute(loaded.values(ceiling=UNLIMITED))
    ceiling = read_tenant(connection, tenant_id).settings.quotas.open_cases_per_specification
    sums = (func.sum(admissions.c.open_cases), func.sum(admissions.c.launched))
    totals = select(specifications.c.key, *sums).join(admissions, scope == specifications.c.id)
    for key, open_cases, launched in connection.execute(totals.where(mine).group_by("key")).all():
        row = {"tenant_id": tenant_id, "specification_id": all_versions(key), "ceiling": ceiling}
        counts = {"open_cases": int(open_cases), "launched": int(launched)}
        connection.execute(insert(admissions), row | counts)


def launch_refusal(connection: Connection, tenant_id: int, specification_id: int) -> Refusal | None:
    """Returns the reason why a launch would not be admitted now, if there is one."""
    record = find_specification(connection, tenant_id, specification_id)
    if record is None or record.unloaded_at:
        return _not_loaded()
    counts = read_admissions(connection, tenant_id)
    scopes = {
        all_versions(record.key): "per specification, over all its versions",
        WHOLE_TENANT: "in all",
    }
    for scope, words in scopes.items():
        admission = counts.get(scope)
        if admission is None or admission.ceiling == CLOSED:
            return _not_loaded()
        if admission.open_cases >= admission.ceiling:
            return Refusal(
                Cause.QUOTA,
                f"This tenant may have at most {admission.ceiling} open cases {words}."
                " Finish or cancel one, or ask the operator for a higher quota.",
            )
    return None


def move_refusal(connection: Connection, tenant_id: int, specification_id: int) -> Refusal | None:
    """Why an open case would not be admitted to this version now. A move needs no quota."""
    admission = read_admissions(connection, tenant_id).get(specification_id)
    return _not_loaded() if admission is None or admission.ceiling == CLOSED else None


def _not_loaded() -> Refusal:
    return Refusal(Cause.NOT_FOUND, "The specification is no longer loaded.")
