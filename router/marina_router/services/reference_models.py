"""Configuring the operator's reference models into specifications of a tenant's own."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import Connection

from marina.analysis.configuring import (
    Choices,
    Options,
    Variant,
    make_variant,
    options_of,
    read_reference,
)
from marina.analysis.configuring.variants import unsound
from marina.analysis.drawing import Overlay, State, draw_net
from marina.analysis.soundness import Verdict, draw_finding
from marina.core.model import Specification
from marina.core.reader import check_specifications
from marina.core.versions import next_version, version_order
from marina.store import reference_models
from marina.store.specifications import SpecificationRecord, add_specifications, list_specifications
from marina_router.routing.router import Tenant
from marina_router.services import analyses

_SECONDS = 40.0


@dataclass
class OpenedReference:
    record: reference_models.ReferenceModelRecord
    document: str
    model: Specification
    saved: dict[str, Any] | None  # the tenant's last choices


@dataclass
class Preview:
    variant: Variant
    model: Specification
    drawing: str  # of the first fault, if there is one


async def published(tenant: Tenant) -> list[reference_models.ReferenceModelRecord]:
    return await tenant.router.read(reference_models.list_references)


async def saved_choices(tenant: Tenant) -> dict[str, Any]:
    """How the tenant has configured each reference model, by its name."""
    return await tenant.read(reference_models.read_choices)


async def open_reference(tenant: Tenant, name: str) -> OpenedReference:
    if not re.fullmatch(reference_models.NAME, name):
        raise reference_models.no_such_reference(name)
    record, document = await tenant.router.read(reference_models.find_reference, name)
    model = await tenant.router.sandbox.run(
        read_reference, document, tenant=tenant.id, seconds=_SECONDS
    )
    saved = await tenant.read(reference_models.read_choices)
    return OpenedReference(record, document, model, saved.get(name))


def options(reference: OpenedReference, choices: Choices) -> list[Options]:
    return options_of(reference.model, choices)


def _preview(document: str, choices: Choices, version: str, net: str | None) -> Preview:
    variant = make_variant(document, choices, version)
    [model] = check_specifications(variant.document)
    if net is None:
        return Preview(variant, model, "")
    if variant.report.findings:
        return Preview(variant, model, draw_finding(model, variant.report.findings[0]))
    net = net if net in model.nets else model.root.id
    hidden = variant.hidden[net]
    overlay = Overlay(
        states=dict.fromkeys(hidden, State.HIDDEN), captions=dict.fromkeys(hidden, "skipped")
    )
    return Preview(variant, model, draw_net(model, net, overlay))


async def preview(
    tenant: Tenant, reference: OpenedReference, choices: Choices, net: str | None
) -> Preview:
    """Configure a reference model without storing it. With `net`, draw that too."""
    model = reference.model
    earlier = await tenant.read(list_specifications, unloaded_too=True)
    key = model.identifier or model.uri
    following = [next_version(one.version) for one in earlier if one.key == key]
    version = max([model.version, *following], key=version_order)
    return await tenant.router.sandbox.run(
        _preview, reference.document, choices, version, net, tenant=tenant.id, seconds=_SECONDS
    )


async def prepare(tenant: Tenant, reference: OpenedReference, choices: Choices) -> Preview:
    """Make the variant that `adopt` stores. Refuses an unsound one."""
    made = await preview(tenant, reference, choices, None)
    if made.variant.report.verdict is Verdict.UNSOUND:
        raise unsound(made.variant.report)
    return made


def adopt(
    connection: Connection, tenant_id: int, name: str, choices: Choices, made: Preview
) -> SpecificationRecord:
    """Store a variant as the tenant's newest version. Run it under `Tenant.change`."""
    records = add_specifications(connection, tenant_id, made.variant.document, [made.model])
    analyses.keep(connection, records, [made.variant.report])
    reference_models.write_choices(connection, tenant_id, name, msgspec.to_builtins(choices))
    return records[0]
