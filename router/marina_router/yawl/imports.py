"""Actions that take over running cases from a YAWL engine."""

from marina.core.commands import Reannounce
from marina.core.items import Status
from marina.core.refusals import Cause, Refusal
from marina.core.views import Items
from marina.store.destinations import DEFAULT_WORKLIST
from marina.store.specifications import read_admissions
from marina.store.tenants import WHOLE_TENANT
from marina_router.services import cases
from marina_router.services.specifications import loaded
from marina_router.yawl.calls import A, B, Call, action
from marina_router.yawl.clients import service_named
from marina_router.yawl.exported_cases import ExportedCase, cases_in
from marina_router.yawl.markup import element, elements


@action(B, "importCases")
async def import_cases(call: Call) -> str:
    """Each case stands or falls by itself."""
    exported = cases_in(call.form["xml"])
    problems = []
    for position, case in enumerate(exported, 1):
        try:
            await _import(call, ExportedCase(case))
        except Refusal as refusal:
            problems.append(
                f"Case {position} of the list: {refusal}" if exported[1:] else str(refusal)
            )
    if len(exported) > len(problems):
        await cases.skip_numbers_in_use(call.tenant)
    done = f"{len(exported) - len(problems)} case(s) imported successfully"
    if problems:
        raise Refusal(
            Cause.INVALID, " ".join([*problems, f"{done}."] if exported[1:] else problems)
        )
    return element("success", done)


async def _import(call: Call, case: ExportedCase) -> None:
    record = loaded(call.tenant, case.specification, case.version)
    command = case.command(await call.model(record.id))
    await cases.launch_as(call.tenant, case.number, record.id, call.actor, command)
    if not service_named(call.tenant, DEFAULT_WORKLIST):  # Marina's own worklist has to offer them
        await call.run(case.number, Reannounce(status=Status.ENABLED), Items)


@action(A, "getQuotas")
async def quotas(call: Call) -> str:
    """Marina's own action: the tenant's quotas and its open cases, for a dry run of an import."""
    limits = call.tenant.record.settings.quotas
    admissions = await call.tenant.read(read_admissions)
    content = elements(
        specifications=limits.specifications,
        cases=limits.open_cases,
        casesPerSpecification=limits.open_cases_per_specification,
        openCases=admissions[WHOLE_TENANT].open_cases,
    )
    for record in call.tenant.specifications.values():
        count = admissions[record.id].open_cases
        counted = elements(id=record.key, specversion=record.version, openCases=count)
        content += f"<specification>{counted}</specification>"
    return f"<quotas>{content}</quotas>"
