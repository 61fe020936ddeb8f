"""Actions that take a tenant over from a YAWL engine. All but `importCases` are Marina's own."""

import asyncio

from marina.core.refusals import Cause, Refusal
from marina_router.delivery.startup_announcements import announce_engine_up
from marina_router.services import cases, yawl_import
from marina_router.services.case_statistics import admissions_of
from marina_router.services.records import WHOLE_TENANT, Destination
from marina_router.services.specifications import loaded
from marina_router.services.yawl_xml.markup import SUCCESS, boolean, element, elements
from marina_router.yawl.calls import A, B, Call, action
from marina_router.yawl.exported_cases import ExportedCase, cases_in


@action(B, "importCases")
async def import_cases(call: Call) -> str:
    """Adopt exported cases. One that is refused does not stop the others."""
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
    if (participants := case.participants()) is not None:
        command.performers = await yawl_import.as_performers(call.tenant, participants)
    await yawl_import.adopt_case(call.tenant, case.number, record.id, call.actor, command)


@action(A, "holdTenant")
async def hold(call: Call) -> str:
    await yawl_import.set_held(call.tenant, True, str(call.caller))
    return SUCCESS


@action(A, "isTenantHeld")
async def is_held(call: Call) -> str:
    return boolean(yawl_import.is_held(call.tenant))


@action(A, "skipCaseNumbers")
async def skip_case_numbers(call: Call) -> str:
    await yawl_import.skip_case_numbers(call.tenant, call.form.number("lastCaseID"))
    return SUCCESS


@action(A, "releaseTenant")
async def release(call: Call) -> str:
    async def warning_for(service: Destination) -> str:
        failure = await announce_engine_up(call.tenant.router, service.url)
        return failure and element("warning", f"{service.name} was not reached: {failure}.")

    if call.tenant.record.settings.restored:
        raise Refusal(Cause.CONFLICT, "This tenant is a restored copy. The operator releases it.")
    if not yawl_import.is_held(call.tenant):
        return SUCCESS
    waiting = await yawl_import.waiting_services(call.tenant)
    warnings = "".join(await asyncio.gather(*map(warning_for, waiting)))
    await yawl_import.set_held(call.tenant, False, str(call.caller))
    return f"<success>{warnings}</success>" if warnings else SUCCESS


@action(A, "getQuotas")
async def quotas(call: Call) -> str:
    """The tenant's quotas and its open cases, for a dry run of an import."""
    limits = call.tenant.record.settings.quotas
    admissions = await admissions_of(call.tenant)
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
