"""Chain and Nest: a task launches a case. Every step here may be repeated, by any router."""

from marina.core.automation.codelets import CHAIN, CODELET, NEST, RELATIVE
from marina.core.automation.cooperation import DEPTH, MOST_CASES, launch_data
from marina.core.commands import CancelCase, Launch, ReadCase
from marina.core.documents import split_values
from marina.core.events import AnyEvent, CaseCompleted
from marina.core.views import ENDED, CaseState, CaseView, Done
from marina.runtime.retry import ignoring_refusals
from marina.store import child_cases
from marina.store.child_cases import Child, Stage
from marina.store.steps import first_reply
from marina_router.routing.router import Tenant
from marina_router.services import cases
from marina_router.services.attachments import pass_on
from marina_router.services.codelets.attempts import Attempt, texts
from marina_router.services.families import place_in_family
from marina_router.services.specifications import loaded
from marina_router.services.versions import version_of_number

_LAUNCH = "launched-by-a-case"  # a case is launched only once, so one request id serves all


async def begin(attempt: Attempt) -> None:
    tenant, item = attempt.tenant, attempt.item
    child = await tenant.read(child_cases.child_of, attempt.number, item.id)
    if child and child.started_at > item.started_at:
        return
    if child and child.started_at < item.started_at:
        child = await _reuse_child(attempt, child)
    is_new = child is None
    child = child or await _add_child(attempt)
    if child.state is Stage.WAITING or (child.room and child.state is Stage.ADMITTED):
        await _fill_queue(tenant, child)
    elif child.state is Stage.ADMITTED:
        await _launch(attempt, child)
    elif child.codelet == CHAIN and await _was_launched(tenant, child):
        await _complete_parent_item(attempt, child, None)
    view = None if is_new or child.codelet == CHAIN else await _view(tenant, child)
    if view and view.state in ENDED:  # the news may have gone to an earlier attempt
        await _complete_parent_item(attempt, child, view.output)


async def _reuse_child(attempt: Attempt, child: Child) -> Child | None:
    """The child that a repeated attempt goes on with.

    An item has one child for good. Only a nested one that was cancelled is replaced.
    """
    view = await _view(attempt.tenant, child)
    if view and view.state is CaseState.CANCELLED and child.codelet == NEST:
        return None
    child.started_at = attempt.item.started_at
    if view is None:
        child.state = Stage.WAITING if child.room else Stage.ADMITTED
    await attempt.tenant.router.database.write(child_cases.reuse_child, attempt.tenant.id, child)
    return child


async def _add_child(attempt: Attempt) -> Child:
    router, tenant, settings = attempt.tenant.router, attempt.tenant, attempt.settings
    _specification_id(attempt)  # so that a missing one costs no case number
    deepest, size = settings.count("depth", DEPTH, 1, MOST_CASES), len(attempt.item.data or "")
    root, depth, position = await place_in_family(tenant, attempt.number, size, deepest)
    codelet = attempt.gateway.codelet
    room = settings.count("queue", 0, 1, 1_000_000) if codelet == CHAIN else 0
    child = Child(
        number=await cases.next_number(tenant),
        parent=attempt.number,
        item=attempt.item.id,
        started_at=attempt.item.started_at,
        codelet=codelet,
        state=Stage.WAITING if room else Stage.ADMITTED,
        queue=f"{attempt.spec.uri[:200]} {attempt.gateway.id[:200]}" if room else "",
        room=room,
        root=root,
        depth=depth,
        position=position,
    )
    return await router.database.write(child_cases.add_child, tenant.id, child)


def _specification_id(attempt: Attempt) -> int:
    name, version = attempt.settings.text("specification"), attempt.settings.text("version", "")
    parameter = attempt.gateway.inputs.get("version")
    if version and parameter and parameter.type in ("decimal", "double", "float"):
        version = version_of_number(attempt.tenant, name, version)
    return loaded(attempt.tenant, name, version).id


async def _launch(attempt: Attempt, child: Child) -> None:
    if not await _was_launched(attempt.tenant, child):
        await _launch_under_its_number(attempt, child)
    if child.codelet == CHAIN:
        await _complete_parent_item(attempt, child, None)


async def _launch_under_its_number(attempt: Attempt, child: Child) -> None:
    router, tenant = attempt.tenant.router, attempt.tenant
    specification_id = _specification_id(attempt)
    data = launch_data(await tenant.model(specification_id), attempt.inputs)
    observer = RELATIVE if child.codelet == NEST or child.room else ""
    command = Launch(data, attempt.settings.text("reference", ""), observer)
    once = cases.IdempotentRequest(
        _LAUNCH, repeated=False
    )  # a repeat is rejected, and gets the first reply
    while True:
        await pass_on(tenant, data or "", attempt.number, child.number)
        try:
            return await cases.launch_as(
                tenant, child.number, specification_id, CODELET, command, once
            )
        except cases.NumberInUse:  # a caller has chosen it
            await cases.skip_numbers_in_use(tenant)
            change = (tenant.id, child.number, await cases.next_number(tenant))
            await router.database.write(child_cases.renumber_child, *change)
            now = await tenant.read(child_cases.child_of, child.parent, child.item)
            child.number = (now or child).number


async def _fill_queue(tenant: Tenant, member: Child) -> None:
    queue = (tenant.id, member.queue, member.room)
    while admitted := await tenant.router.database.write(child_cases.admit_children, *queue):
        for child in admitted:
            attempt = await Attempt.find(tenant, child.parent, child.item, child.started_at)
            if attempt:
                async with attempt.failing_on_refusal():
                    await _launch(attempt, child)
            stage = Stage.LAUNCHED if await _was_launched(tenant, child) else Stage.OVER
            change = (tenant.id, child.number, stage, Stage.ADMITTED)
            await tenant.router.database.write(child_cases.advance_child, *change)


async def _was_launched(tenant: Tenant, child: Child) -> bool:
    return bool(await tenant.read(first_reply, child.number, _LAUNCH))


async def _view(tenant: Tenant, child: Child) -> CaseView | None:
    if not await _was_launched(tenant, child):
        return None
    return (await cases.run(tenant, child.number, CODELET, ReadCase(False), CaseView)).reply


async def abandon(attempt: Attempt, at: int) -> None:
    """Let go of the child of an item that was cancelled, skipped or timed out."""
    router, tenant = attempt.tenant.router, attempt.tenant
    child = await tenant.read(child_cases.child_of, attempt.number, attempt.item.id)
    if child is None or child.started_at > at:
        return
    if child.state is Stage.WAITING:
        change = (tenant.id, child.number, Stage.OVER, Stage.WAITING)
        await router.database.write(child_cases.advance_child, *change)
    elif child.codelet == NEST and await _was_launched(tenant, child):
        with ignoring_refusals():  # it has ended by itself
            await cases.run(tenant, child.number, CODELET, CancelCase(), Done)


async def child_ended(tenant: Tenant, number: int, event: AnyEvent) -> None:
    child = await tenant.read(child_cases.find_child, number)
    if child is None:
        return
    if attempt := await Attempt.find(tenant, child.parent, child.item, child.started_at):
        await _complete_parent_item(
            attempt, child, event.output if isinstance(event, CaseCompleted) else None
        )
    if child.room:
        await tenant.router.database.write(child_cases.advance_child, tenant.id, number, Stage.OVER)
        await _fill_queue(tenant, child)


async def _complete_parent_item(attempt: Attempt, child: Child, output: str | None) -> None:
    if child.codelet == CHAIN:
        await attempt.answer(texts({"case": child.number}))
    elif output is None:
        await attempt.fail(f"Its case {child.number} was cancelled.")
    else:
        await pass_on(attempt.tenant, output, child.number, attempt.number)
        await attempt.answer(texts({"case": child.number}) | split_values(output)[1])
