"""Drives one case on the kernel as an engine would, with a clock that the test moves."""

import pytest

from marina.analysis.soundness.completion import check_completion
from marina.core import commands
from marina.core.documents import join_values, parse
from marina.core.items import SERVICE, Actor, Status
from marina.core.kernel import Case, apply, load_case
from marina.core.refusals import Refusal
from marina.core.step_context import StepContext, in_process

MONDAY = 1_799_020_800_000  # 2027-01-04, 00:00 UTC
SECOND, HOUR, DAY = 1000, 3_600_000, 86_400_000
CLIENT = Actor("client", SERVICE)
ADMIN = Actor("admin", "person:admin", overrides=True)


class Driver:
    """With `reload`, the case is read back from its stored parts before every command."""

    def __init__(self, spec, *, reload=True, offload=in_process, chooser=None):
        self.spec, self.reload = spec, reload
        self.context = StepContext(
            MONDAY, offload, chooser=chooser, check_completion=check_completion
        )
        self.case = Case()
        self.parts = {}
        self.events = []
        self.index = {}  # the live items, as `Outcome.items` tells them

    def do(self, command, actor=CLIENT):
        if self.reload and self.parts:
            self.case = load_case(self.parts)
        self.last = apply(self.spec, self.case, command, actor, self.context)
        self.events += self.last.events
        for part, stored in self.last.parts.items():
            if stored is None:
                self.parts.pop(part, None)
            else:
                self.parts[part] = stored
        for before, after in self.last.items:
            assert self.index.pop((before or after).serial, None) == before
            if after:
                self.index[after.serial] = after
        return self.last.reply

    def view(self):
        """Of the case in memory, so that it shows what a refusal left behind."""
        return apply(self.spec, self.case, commands.ReadCase(), CLIENT, self.context).reply

    def refused(self, command, actor=CLIENT):
        before = self.view(), self.case.due
        with pytest.raises(Refusal) as caught:
            self.do(command, actor)
        assert (self.view(), self.case.due) == before
        return caught.value

    def migrate(self, target, **options):
        self.context.target = target
        reply = self.do(commands.Migrate(0, **options))
        if not options.get("dry_run"):
            self.spec = target
        return reply

    def launch(self, **values):
        self.do(commands.Launch(document(**values) if values else None))
        return self

    def items(self, status=None):
        return [item for item in self.view().items if status in (None, item.status)]

    def item(self, task):
        """The task's first item that somebody can act on."""
        passive = (Status.PARENT, Status.COMPLETE, Status.FORCED_COMPLETE)
        return next(i for i in self.items() if i.task == task and i.status not in passive)

    def enabled(self):
        return sorted(item.task for item in self.items(Status.ENABLED))

    def start(self, task, actor=CLIENT, until=0):
        return self.do(commands.StartItem(self.item(task).id, until), actor).items[0]

    def complete(self, *tasks, actor=CLIENT, **values):
        for task in tasks:
            command = commands.CompleteItem(
                self.item(task).id, document(**values), start=True, merge=True
            )
            self.do(command, actor)
        return self

    def wait(self, milliseconds):
        self.context.now += milliseconds
        self.do(commands.Wake())
        assert not 0 < self.case.due <= self.context.now
        return self

    def value(self, name):
        """The texts in a variable of the root net, joined by commas."""
        return ",".join(parse(self.view().data).find(name).itertext())

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


def document(**values):
    return join_values("data", {name: f"<{name}>{text}</{name}>" for name, text in values.items()})


def listed(*entries):
    return "".join(f"<item>{entry}</item>" for entry in entries)
