"""Translates between a tenant's ids and those on an attached engine.

The specifications that an engine held when it was attached keep their ids. Any other goes there as
a *copy* under an identifier of its own, so that two tenants' equal ids never meet.
"""

import re
import secrets

from marina.core.documents import Element, parse, serialize
from marina.core.limits import SPECIFICATION_BYTES
from marina.core.reader.elements import YAWL
from marina.core.versions import normal_version
from marina.store.attached_cases import AttachedCase
from marina.store.attached_engines import AttachedEngine
from marina.store.secrets import token_digest
from marina.store.specifications import SpecificationRecord
from marina_router.routing.router import Router, Tenant

ANNOUNCEMENT_PATH = re.compile(r"/attached/([0-9]{1,18})/([0-9a-f]{32})/(listener|worklist)\Z")
COPY = re.compile(r"marina-[0-9a-f]{8}-([0-9]+)")
_CASE_TEXTS = frozenset({"caseid", "caseID", "id", "parent", "identifier"})
_CASE_ATTRIBUTES = {"identifier": "id", "caseState": "caseID", "midata": "uid"}
_CASE_DATA = frozenset({"data", "netdata", "midata", "logdataitemlist"})


def token_of(engine: AttachedEngine) -> str:
    """The secret in the URLs to which an engine announces. It outlasts a rotation of the key."""
    parts = ANNOUNCEMENT_PATH.search(engine.worklist_url)
    return parts[2] if parts else ""


def announcement_url(router: Router, engine: AttachedEngine, role: str) -> str:
    """The URL for a role. An engine that has no secret yet gets a new one."""
    base, token = router.settings.public_url.rstrip("/"), token_of(engine) or secrets.token_hex(16)
    return f"{base}/attached/{engine.id}/{token}/{role}"


def copy_identifier(engine: AttachedEngine, specification_id: int) -> str:
    return f"marina-{token_digest(token_of(engine))[:8]}-{specification_id}"


def local_names(engine: AttachedEngine, one: SpecificationRecord) -> dict[str, str]:
    """The fields that name a specification on an engine."""
    is_own = one.id in engine.own_specifications
    identifier = one.identifier if is_own else copy_identifier(engine, one.id)
    named = {"specuri": one.uri, "specversion": one.version}
    return named | ({"specidentifier": identifier} if identifier else {})


def own_specification(
    owner: Tenant, engine: AttachedEngine, key: str, version: str
) -> SpecificationRecord | None:
    """The owner's record of a specification that the engine holds under its own id."""
    record = owner.by_key.get((key, normal_version(version)))
    is_own = record and record.id in engine.own_specifications and engine.id in owner.attached
    return record if is_own else None


def as_copy(document: str, identifier: str) -> str:
    """A file of one specification under another identifier, whose tasks name no service.

    The engine then announces every item to Marina, which knows the tenant's services.
    """
    root = parse(document, 3 * SPECIFICATION_BYTES)
    for service in root.findall(f"*/{YAWL}decomposition/{YAWL}yawlService"):
        next(service.iterancestors()).remove(service)
    (about,) = root.findall(f"{YAWL}specification/{YAWL}metaData")
    if (named := about.find(f"{YAWL}identifier")) is None:
        about.append(named := about.makeelement(f"{YAWL}identifier"))
    named.text = identifier
    return serialize(root)


def root_id(case_id: str) -> str:
    """The id of the whole case in that of a net or a work item."""
    return re.split("[.:]", case_id, maxsplit=1)[0]


def to_global(element: Element, case: AttachedCase, record: SpecificationRecord) -> None:
    """Put the tenant's ids in what an engine wrote about one case. Case data stays as it is."""

    def of_case(text: str) -> str:
        is_ours = root_id(text) == case.local_id
        return f"{case.number}{text.removeprefix(case.local_id)}" if is_ours else text

    def visit(one: Element, holder: Element) -> None:
        tag = str(one.tag)
        if tag == "specidentifier" or (tag == "identifier" and holder.tag == "specificationid"):
            one.text = record.identifier
            if not record.identifier:
                holder.remove(one)
        elif tag in _CASE_TEXTS and one.text:
            one.text = of_case(one.text)
        if (name := _CASE_ATTRIBUTES.get(tag)) and (value := one.get(name)):
            one.set(name, of_case(value))
        for child in () if tag in _CASE_DATA else list(one):
            visit(child, one)

    visit(element, element)


def failure_in_global(message: str, case: AttachedCase, record: SpecificationRecord) -> str:
    message = COPY.sub(lambda _: record.key, message)
    return re.sub(rf"(?<![\w.]){re.escape(case.local_id)}\b", str(case.number), message)
