"""A checked-out partition, run as a case of its own: on the device, and again on its return."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from marina.core import commands, views
from marina.core.items import ACTIVE, SERVICE, Actor, Item, Status
from marina.core.kernel import Case, apply
from marina.core.kernel.case import above
from marina.core.model import Gateway, Specification, Task
from marina.core.reader import read_specifications
from marina.core.refusals import Cause, Fault, Refusal
from marina.core.step_context import StepContext
from marina.offline.bundle import CheckedOutPartition, Fields, Step, Work
from marina.web.forms import Form, Submission
from marina.web.forms.form import with_decimal_points

ACTOR = Actor("offline", SERVICE)
_THE_STEPS_FAULT = (Cause.NOT_FOUND, Cause.CONFLICT, Cause.FORBIDDEN)


class EnteredForm(Struct, frozen=True):
    """What was entered for one work item."""

    name: str  # by which the kernel finds the item among those reserved, such as `*1:Check`
    net: str
    task: str
    at: int | None  # by the laptop's clock; None for a draft
    fields: Fields
    document: str


def portal_draft(item: Item) -> Fields | None:
    """The draft that was begun in the portal, before the check-out."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(item.draft or "", type=Fields)
    return None


def open_by_place(spec: Specification, case: Case) -> dict[str, Item]:
    """The open items, oldest first, by a name such as `/Visit/Test#2`.

    Unlike an item's id, its place does not depend on the order in which earlier work was done.
    """
    items = sorted((work.item for work in case.works.values()), key=lambda item: item.serial)
    return {
        f"{instance_path(spec, case, item.path)}/{item.task}"
        if item.parent is None
        else instance_path(spec, case, item.path, item.task): item
        for item in items
        if item.status in ACTIVE
    }


def instance_path(spec: Specification, case: Case, path: str, task: str = "") -> str:
    """The tasks that lead to an instance of `task`, or else to the running net at `path`."""
    steps = []
    while path:
        task, run = task or case.runs[path].task, case.runs[above(path)]
        number = int(path.rpartition(".")[2]) - run.busy[task].first_child
        steps.append(f"/{task}#{number}" if spec.task(run.net, task).instances else f"/{task}")
        path, task = run.path, ""
    return "".join(reversed(steps))


class Replica:
    def __init__(
        self, package: CheckedOutPartition, steps: list[Step], context: StepContext
    ) -> None:
        self.spec: Specification = read_specifications(package.model)[0]
        self.done: list[EnteredForm] = []
        self._case = Case()
        self._apply(commands.Adopt(package.nets, package.items), context)
        # Adopting numbers the items anew, but positions are counted in the server's order.
        theirs = {item.id: item.serial for item in package.items}
        self._ranks = {item.serial: theirs[item.id] for item in self._items if item.id in theirs}
        for number, step in enumerate(steps, 1):
            try:
                self.complete(step, context)
            except Refusal as refusal:
                cause = Cause.INVALID if refusal.cause in _THE_STEPS_FAULT else refusal.cause
                message = f"Step {number} of this file is not possible. {refusal}"
                fault = Fault(refusal.message, f"work/steps[{number}]")
                raise Refusal(cause, message, (fault,)) from None

    @property
    def _items(self) -> list[Item]:
        return [work.item for work in self._case.works.values()]

    @property
    def open_items(self) -> list[Item]:
        return sorted((item for item in self._items if item.status in ACTIVE), key=self._rank)

    def _rank(self, item: Item) -> tuple[bool, int]:
        return item.serial not in self._ranks, self._ranks.get(item.serial, item.serial)

    def _apply(self, command: commands.AnyCommand, context: StepContext) -> views.AnyReply:
        return apply(self.spec, self._case, command, ACTOR, context).reply

    @property
    def places(self) -> dict[str, Item]:
        return open_by_place(self.spec, self._case)

    def item(self, name: str) -> Item:
        """Finds an open item by its id or, as a phone names it, by its place."""
        work = self._case.works.get(name)
        item = work.item if work else self.places.get(name)
        if item is None or item.status not in ACTIVE:
            raise Refusal(Cause.NOT_FOUND, "That work item is not open.")
        return item

    def task(self, of: Item | EnteredForm) -> Task:
        return self.spec.task(of.net, of.task)

    def gateway(self, of: Item | EnteredForm) -> Gateway:
        return self.spec.gateways[self.task(of).decomposition]

    def input(self, item: Item, context: StepContext) -> str:
        reply = self._apply(commands.ReadInput(item.id), context)
        assert isinstance(reply, views.Text)
        return reply.text

    def form(
        self,
        item: Item,
        submission: Submission | None,
        context: StepContext,
        draft: Fields | None = None,
    ) -> Form:
        gateway, given = self.gateway(item), self.input(item, context)
        return Form(
            self.spec, gateway, gateway.inputs, gateway.outputs, given, context, submission, draft
        )

    def complete(self, step: Step, context: StepContext) -> None:
        context.now = step.at
        item = self.item(step.item)
        form = self.form(item, Submission(with_decimal_points(step.fields), "submit"), context)
        if not form.is_valid:
            faults = (
                part.error if part.error.startswith(part.label) else f"{part.label}: {part.error}"
                for part in form.errors
            )
            raise form.refusal or Refusal(Cause.INVALID, " ".join(faults))
        entered = self._entered(item, step.at, step.fields, form)
        self._apply(commands.CompleteItem(item.id, form.document, start=True), context)
        self.done.append(entered)

    def drafted(self, item_id: str, fields: Fields, context: StepContext) -> EnteredForm:
        item = self.item(item_id)
        return self._entered(item, None, fields, self.form(item, None, context, fields))

    def _entered(self, item: Item, at: int | None, fields: Fields, form: Form) -> EnteredForm:
        alike = (one for one in self._items if one.task == item.task)
        ranks = (self._rank(one) for one in alike if one.status is not Status.PARENT)
        position = sum(rank <= self._rank(item) for rank in ranks)
        return EnteredForm(
            f"*{position}:{item.task}", item.net, item.task, at, fields, form.document
        )


class Replay(Struct, frozen=True):
    entered: list[EnteredForm]  # the steps in their order, and then the drafts
    finished: bool


def replay(package: CheckedOutPartition, work: Work) -> Replay:
    """Replays the returned work on a fresh replica. A server calls it in the sandbox."""
    context = StepContext(package.created_at)
    replica = Replica(package, work.steps, context)
    still_open = {item.id for item in replica.open_items} | replica.places.keys()
    if not still_open.issuperset(work.drafts):
        raise Refusal(Cause.INVALID, "This file has a draft of a work item that is not open.")
    drafts = [replica.drafted(item, fields, context) for item, fields in work.drafts.items()]
    return Replay(replica.done + drafts, not still_open)
