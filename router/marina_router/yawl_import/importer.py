"""Copies a YAWL engine's contents in order, and reports on each part. YAWL is only read."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from xml.etree.ElementTree import Element, tostring
from xml.sax.saxutils import escape

from marina.core.refusals import Refusal
from marina.store.destinations import DEFAULT_WORKLIST
from marina.store.secrets import is_public, yawl_digest
from marina.store.tenants import FARTHEST_SKIP
from marina_router.yawl_import import resource_log
from marina_router.yawl_import.connection import Connection, EngineFailure, tree_of
from marina_router.yawl_import.targets import DryRunTarget, Target, key_of

COPIED, PRESENT, LEFT = "copied", "already there", "not carried"
_NOT_TOLD = "The resource service's log does not tell who did the tasks"


@dataclass
class Report:
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    left: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    new_passwords: dict[str, str] = field(default_factory=dict)  # by account or service


@dataclass
class ImportStep:
    kind: str
    name: str
    copy: Callable[[], bool]  # False if it is there already


class YawlImport:
    def __init__(
        self,
        yawl: Connection,
        marina: Connection,
        dry_run: bool,
        urls: dict[str, str],
        holds: bool = True,
        connect: Callable[[str, str, str], Connection] | None = None,
    ) -> None:
        """Unless it `holds` the tenant, that goes on working during the copy.

        `connect` logs in at the resource service's log, by URL, name and digest.
        """
        self._connect = connect
        self.report = Report()
        self._yawl, self._marina, self._urls = yawl, marina, urls
        self._target = DryRunTarget(marina) if dry_run else Target(marina)
        self._must_hold = holds
        self._loaded = {key_of(one) for one in marina.tree("ia", "getList")}
        self._accounts = {one.findtext("username") for one in marina.tree("ia", "getAccounts")}
        self._services = {
            one.findtext("servicename"): one.get("id")
            for one in marina.tree("ia", "getYAWLServices")
        }

    def steps_before_cases(self) -> Iterator[ImportStep]:
        read = self._yawl.tree
        # Interface A's getList fails in a YAWL that has none.
        for one in read("ib", "getSpecificationPrototypesList"):
            name = f"{one.findtext('uri')} version {one.findtext('specversion')}"
            yield ImportStep("specification", name, partial(self._specification, one))
        for one in read("ia", "getAccounts"):
            yield ImportStep("account", one.findtext("username", ""), partial(self._account, one))
        for one in read("ia", "getYAWLServices"):
            yield ImportStep(
                "service", one.findtext("servicename", ""), partial(self._service, one)
            )

    def import_steps(self) -> Iterator[ImportStep]:
        """Lists what to copy. Services come before cases, so that no announcement goes astray."""
        yield from self.steps_before_cases()
        running = _running_cases(self._yawl)
        # An earlier run has held the tenant. If that was released since, people are at work in it.
        self._must_hold = not any(map(self._was_copied, running & _running_cases(self._marina)))
        for case_id in sorted(running, key=lambda one: (len(one), one)):
            yield ImportStep("case", case_id, partial(self._case, case_id))

    def continue_numbering(self, last_case: int | None, gap: int = 0) -> None:
        """Makes Marina number new cases after YAWL's last one, and `gap` more.

        New cases must not get the numbers of ended ones, which only YAWL's log knows.
        """
        numbers = _numbers(_running_cases(self._yawl))
        if last_case is not None:
            numbers.append(last_case)
        else:
            try:
                numbers += _numbers(_logged_cases(self._yawl))
            except EngineFailure as failure:
                self.report.notes.append(
                    f"YAWL's log cannot be read ({failure}), so new cases may get the numbers of"
                    " ended ones. Give the highest number that YAWL has used with --last-case."
                )
        if last := max(numbers, default=0) + gap:
            self._target.skip_case_numbers(last)
            self.report.notes.append(f"New cases are numbered after {last}.")

    def run_step(self, import_step: ImportStep) -> None:
        try:
            outcome = COPIED if import_step.copy() else PRESENT
        except EngineFailure as failure:
            outcome = LEFT
            self.report.left.append(f"{import_step.kind} {import_step.name}: {failure}")
        self.report.counts[import_step.kind][outcome] += 1

    def _hold(self) -> None:
        """Holds the tenant, before copying anything that could call a service or run a timer."""
        if self._must_hold:
            self._target.hold()
            self._must_hold = False

    def _moved(self, xml: str, before: str) -> str:
        """Applies `--move-url` to the service URLs that follow `before` in the XML."""
        for old, new in self._urls.items():
            xml = xml.replace(before + escape(old), before + escape(new))
        return xml

    def _specification(self, summary: Element) -> bool:
        if key_of(summary) in self._loaded:
            return False
        uri, identifier = summary.findtext("uri", ""), summary.findtext("id", "")
        named = {"specuri": uri, "specversion": summary.findtext("specversion", "")}
        if identifier not in ("", uri):  # YAWL gives the URI for a file that has none
            named["specidentifier"] = identifier
        document = self._moved(
            self._yawl.text("ib", "getSpecification", **named), '<yawlService id="'
        )
        warnings = self._target.add_specification(key_of(summary), document)
        self._loaded.add(key_of(summary))
        if ">SeparationOfDuties<" in document:
            warnings.append(
                "If staff are to work in Marina's portal, import them before this model's cases"
                " move. Where it is not known who did a task, its four-eyes partner will need an"
                " administrator's override."
            )
        self.report.notes += [f"{uri}: {warning}" for warning in warnings]
        return True

    def _account(self, account: Element) -> bool:
        name, password = account.findtext("username", ""), account.findtext("password", "")
        if name in self._accounts:
            self.report.notes.append(
                f"The account {name} keeps the password that it has in Marina."
            )
            return False
        documentation = account.findtext("documentation", "")
        new = _replacement(password)
        digest = yawl_digest(new) if new else password
        self._target.add_account({"userID": name, "password": digest, "doco": documentation})
        if new:
            self.report.new_passwords[name] = new
        return True

    def _service(self, service: Element) -> bool:
        name = service.findtext("servicename", "")
        (moved,) = tree_of(self._moved(_xml(service), ' id="'))
        if name in self._services:
            if self._services[name] != moved.get("id"):
                raise EngineFailure(
                    f"the tenant has a service of that name at {self._services[name]}."
                )
            return False
        if new := _replacement(moved.findtext("servicepassword", "")):
            next(moved.iter("servicepassword")).text = yawl_digest(new)
        self._hold()
        self._target.add_service(_xml(moved))
        if new:
            self.report.new_passwords[name] = new
        return True

    def _case(self, case_id: str) -> bool:
        exported = self._yawl.text("ib", "exportCaseState", caseID=case_id)
        case = tree_of(exported)
        if (root := _root_of(case)) is None:
            raise EngineFailure("it has ended in YAWL meanwhile.")
        if (started := self._start_of(case_id)) is not None:
            if started != root.findtext("starttime"):
                raise EngineFailure("the tenant has another case with that number.")
            return False
        name = root.findtext("specificationid/identifier") or root.findtext("specificationid/uri")
        key = (name or "", root.findtext("specificationid/version", ""))
        if key not in self._loaded:
            raise EngineFailure("its specification was not carried.")
        if resource_log.asks_who_did(self._target.model(key)):
            exported = self._with_participants(case_id, exported, case)
        self._hold()
        self._target.add_case(key, self._moved(exported, "<observer>"))
        for item in case.iterfind("cases/case/workitems/item"):
            self._note_item(item)
        return True

    @cached_property
    def _resource_log(self) -> Connection | None:
        """Logs in with the default worklist's own account, so that it learns no other password."""
        services = self._yawl.tree("ia", "getYAWLServices")
        worklist = services.find(f"*[servicename='{DEFAULT_WORKLIST}']")
        reason = f"YAWL has no service {DEFAULT_WORKLIST}."
        if worklist is not None and self._connect:
            (moved,) = tree_of(self._moved(_xml(worklist), ' id="'))
            url = resource_log.service_url(moved.get("id", ""))
            try:
                return self._connect(url, DEFAULT_WORKLIST, moved.findtext("servicepassword", ""))
            except Refusal as refusal:
                reason = refusal.message
        self.report.notes.append(f"{_NOT_TOLD} of any case: {reason}")
        return None

    def _with_participants(self, case_id: str, exported: str, case: Element) -> str:
        if not (log := self._resource_log):
            return exported
        busy = {one.text or "" for one in case.iterfind(".//runner/busytasks/task/name")}
        try:
            events = log.text("logGateway", "getCaseEvents", id=case_id)
            participants = resource_log.participants_in(events, busy)
        except (EngineFailure, Refusal) as failure:
            self.report.notes.append(f"{_NOT_TOLD} of case {case_id}: {failure}")
            return exported
        return resource_log.with_participants(exported, participants)

    def _note_item(self, item: Element) -> None:
        name, status = item.findtext("id", "").rpartition("!")[0], item.findtext("status")
        if status == "Fired" and item.find("data/*") is None:
            self.report.notes.append(
                f"{name} was added by hand, and YAWL does not export its value."
                " Set it with updateWorkItemData after its check-out."
            )
        elif status == "Suspended":
            self.report.notes.append(
                f"{name} is suspended, and YAWL's resource service drops such items from its"
                " worklists when it restarts. Unsuspend it before the copy."
            )

    def _was_copied(self, case_id: str) -> bool:
        try:
            root = _root_of(self._yawl.tree("ib", "exportCaseState", caseID=case_id))
        except EngineFailure:  # the report names it when its turn comes
            return False
        return root is not None and root.findtext("starttime") == self._start_of(case_id)

    def _start_of(self, case_id: str) -> str | None:
        """A case's start time in Marina's log, which also knows cases that have since ended."""
        try:
            log = self._marina.tree("logGateway", "getCaseEvent", caseid=case_id, event="CaseStart")
        except EngineFailure:
            return None
        return log.findtext("caseEvent/event/timestamp")


def _running_cases(engine: Connection) -> set[str]:
    return {one.text or "" for one in engine.tree("ib", "getAllRunningCases").iter("caseID")}


def _logged_cases(engine: Connection) -> Iterator[str]:
    """The ids of all cases in YAWL's log, also those of unloaded specifications."""
    try:
        specifications = engine.tree("logGateway", "getAllSpecifications")
    except EngineFailure as failure:
        if str(failure) == resource_log.EMPTY_LOG:
            return
        raise
    for key in (one.get("key", "") for one in specifications.iter("specification")):
        cases = engine.tree("logGateway", "getSpecificationCaseIDs", key=key)
        yield from (one.text or "" for one in cases.iter("case"))


def _numbers(case_ids: Iterable[str]) -> list[int]:
    """The case ids as numbers, less those that a caller chose far ahead of the sequence."""
    return [int(one) for one in case_ids if one.isdecimal() and int(one) < FARTHEST_SKIP]


def _root_of(export: Element) -> Element | None:
    return next((one for one in export.iter("runner") if not one.findtext("parent")), None)


def _replacement(digest: str) -> str:
    """A new password if this one is publicly known, and otherwise none."""
    return secrets.token_hex(16) if is_public(digest) else ""


def _xml(element: Element) -> str:
    return tostring(element, encoding="unicode")
