"""Uploading, finding and unloading specifications. None of it needs an engine."""

from sqlalchemy import Connection

from marina.core.caching import cached, cached_async
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.model import Specification
from marina.core.notations.files import ModelFile, check_model, check_model_with_java
from marina.core.notations.text.attributes import OF_MODELS
from marina.core.reader.source_lines import split_note
from marina.core.refusals import Cause, Refusal
from marina.core.versions import next_version, normal_version, version_order
from marina.store import specifications
from marina.store.specifications import SpecificationRecord as SpecificationRecord
from marina.store.specifications import unload_specification as unload_specification
from marina_router.routing.router import Tenant
from marina_router.services.suggestions import suggestion

_CHECK_SECONDS = 30.0


async def check_upload(tenant: Tenant, document: bytes | str) -> ModelFile:
    """Read and check a model in any notation. A changed BPMN file gets the next version."""
    if len(document) > SPECIFICATION_BYTES:
        raise Refusal(
            Cause.LIMIT, f"A specification may be {SPECIFICATION_BYTES >> 20} MB at most."
        )
    run = tenant.router.sandbox.run
    check = check_model_with_java if tenant.attached else check_model
    file = await run(check, document, tenant=tenant.id, seconds=_CHECK_SECONDS)
    if file.notation != "bpmn":
        return file
    versions = await _bpmn_versions(tenant, file)
    if all(versions[spec.uri] == normal_version(spec.version) for spec in file.specifications):
        return file
    return await run(check_model, document, versions, tenant=tenant.id, seconds=_CHECK_SECONDS)


async def _bpmn_versions(tenant: Tenant, file: ModelFile) -> dict[str, str]:
    """New versions, unless this very file is the latest: that keeps its own, and is refused."""
    specs, records = file.specifications, [*tenant.specifications.values()]
    latest = [record for spec in specs if (record := highest(records, spec))]
    is_one_upload = len(latest) == len(specs) and len({one.digest for one in latest}) == 1
    if is_one_upload and await source_of(tenant, latest[0]) == file.source:
        return {spec.uri: record.version for spec, record in zip(specs, latest, strict=True)}
    uploads = await all_uploads(tenant)
    return {spec.uri: normal_version(new_version(uploads, spec)) for spec in specs}


def highest(records: list[SpecificationRecord], spec: Specification) -> SpecificationRecord | None:
    """The highest version of this specification among the records."""
    same = (one for one in records if one.key == (spec.identifier or spec.uri))
    return max(same, key=lambda one: version_order(one.version), default=None)


def new_version(uploads: list[SpecificationRecord], spec: Specification) -> str:
    """The model's own version if that is the highest yet, or else the next.

    An unloaded version keeps its number, for its cases.
    """
    last = highest(uploads, spec)
    if last and version_order(last.version) >= version_order(normal_version(spec.version)):
        return next_version(last.version)
    return spec.version


def add_file(connection: Connection, tenant_id: int, file: ModelFile) -> list[SpecificationRecord]:
    """Store a checked file as YAWL, with its source if that is in another notation."""
    notation, source = ("", "") if file.notation == "yawl" else (file.notation, file.source)
    return specifications.add_specifications(
        connection, tenant_id, file.stored, file.specifications, notation, source
    )


async def upload(
    tenant: Tenant, document: bytes | str
) -> list[tuple[SpecificationRecord, Specification]]:
    """Everything in the file, or nothing."""
    file = await check_upload(tenant, document)
    records = await tenant.change(add_file, file)
    return list(zip(records, file.specifications, strict=True))


async def prepare_unload(tenant: Tenant) -> None:
    """Count out the cases that have just ended on attached engines, before they say so."""
    if tenant.attached:
        await tenant.router.attached.count_cases(tenant)


async def unload(tenant: Tenant, record: SpecificationRecord) -> None:
    await prepare_unload(tenant)
    await tenant.change(specifications.unload_specification, record)


def loaded(tenant: Tenant, name: str, version: str = "") -> SpecificationRecord:
    """Find a loaded specification by identifier or URI: that version, or else the highest."""
    return tenant.by_key.get((name, version)) or _best_match(tenant, name, version)


@cached
def _best_match(tenant: Tenant, name: str, version: str) -> SpecificationRecord:
    records = tenant.specifications.values()
    named = [one for one in records if one.key == name]
    named = named or [one for one in records if one.uri == name]
    fitting = [one for one in named if normal_version(version) in ("", one.version)]
    if not fitting:
        which = f"{name} version {version}" if version else name
        hint = "" if named else suggestion(name, {one.uri: one.uri for one in records})
        raise Refusal(Cause.NOT_FOUND, f"No specification {which} is loaded.{hint}")
    return max(fitting, key=lambda one: (version_order(one.version), one.id))


@cached_async
async def all_uploads(tenant: Tenant) -> list[SpecificationRecord]:
    """Every specification that the tenant has uploaded, unloaded ones too."""
    records = await tenant.read(specifications.list_specifications, True)
    return [record for record in records if tenant.shows(record.id)]


async def record_of(tenant: Tenant, specification_id: int) -> SpecificationRecord:
    """Also of one that has been unloaded, which finished cases still refer to."""
    record = tenant.specifications.get(specification_id) or await tenant.read(
        specifications.find_specification, specification_id
    )
    if record is None:
        raise Refusal(Cause.NOT_FOUND, "There is no such specification.")
    return record


async def document_of(tenant: Tenant, record: SpecificationRecord) -> str:
    stored = await tenant.read_large(lambda c, _: specifications.read_document(c, record.id))
    return split_note(stored)[0]


async def source_of(tenant: Tenant, record: SpecificationRecord) -> str:
    """The file as it was uploaded, in whichever notation."""
    return await tenant.read_large(lambda c, _: specifications.read_source(c, record.id))


async def warnings_of(tenant: Tenant, record: SpecificationRecord) -> list[str]:
    """The warnings about the uploaded file, with its own lines."""
    if record.notation:
        return await tenant.read(lambda c, _: specifications.read_warnings(c, record.id))
    return await yawl_warnings(tenant, await tenant.model(record.id))


async def yawl_warnings(tenant: Tenant, spec: Specification) -> list[str]:
    """The warnings about a YAWL file, and one if it has lost the attributes of its root net.

    YAWL's editor drops all of those when it saves, so a file that keeps some was changed by intent.
    """
    own, known = version_order(normal_version(spec.version)), OF_MODELS.values()
    earlier = [one for one in await all_uploads(tenant) if version_order(one.version) < own]
    if spec.root.attributes or not (previous := highest(earlier, spec)):
        return list(spec.warnings)
    had = (await tenant.model(previous.id)).root.attributes
    if not (lost := ", ".join(one.name for one in known if one.name in had)):
        return list(spec.warnings)
    return [
        f"Version {previous.version} has {lost} on its root net, and this version does not."
        " YAWL's editor drops such attributes when it saves. If cases still need them, put them"
        " back and upload another version.",
        *spec.warnings,
    ]
