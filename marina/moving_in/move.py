"""What is copied, in which order, and what is said of each thing. YAWL is only read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from xml.etree.ElementTree import Element, tostring
from xml.sax.saxutils import escape

from marina.moving_in.engines import Engine, Failed, digest_of, tree_of
from workflow.reader import read_specifications
from workflow.refusals import Refusal

COPIED, PRESENT, LEFT = "copied", "already there", "not carried"
_STOCK_PASSWORDS = {digest_of(word) for word in ("YAWL", "resource", "yWorklet", "yEditor")}
Key = tuple[str, str]  # a specification's identifier or URI, and its version


@dataclass
class Report:
    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    left: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Thing:
    kind: str
    name: str
    copy: Callable[[], bool]  # False if it is there already


class Move:
    def __init__(self, yawl: Engine, marina: Engine, dry_run: bool, urls: dict[str, str]) -> None:
        self.report = Report()
        self._yawl, self._marina, self._dry_run, self._urls = yawl, marina, dry_run, urls
        self._loaded = {_key(one) for one in marina.tree("ia", "getList")}
        self._accounts = {one.findtext("username") for one in marina.tree("ia", "getAccounts")}
        self._services = {
            one.findtext("servicename"): one.get("id")
            for one in marina.tree("ia", "getYAWLServices")
        }

    def things(self) -> Iterator[Thing]:
        """Services come before cases, so that no announcement goes astray."""
        read = self._yawl.tree
        for one in read("ia", "getList"):
            name = f"{one.findtext('uri')} version {one.findtext('specversion')}"
            yield Thing("specification", name, partial(self._specification, one))
        for one in read("ia", "getAccounts"):
            yield Thing("account", one.findtext("username", ""), partial(self._account, one))
        for one in read("ia", "getYAWLServices"):
            yield Thing("service", one.findtext("servicename", ""), partial(self._service, one))
        running = [one.text or "" for one in read("ib", "getAllRunningCases").iter("caseID")]
        for case_id in sorted(running, key=lambda one: (len(one), one)):
            yield Thing("case", case_id, partial(self._case, case_id))

    def carry(self, thing: Thing) -> None:
        try:
            outcome = COPIED if thing.copy() else PRESENT
        except Failed as failure:
            outcome = LEFT
            self.report.left.append(f"{thing.kind} {thing.name}: {failure}")
        self.report.counts[thing.kind][outcome] += 1

    def _write(self, interface: str, action: str, **fields: str) -> None:
        if not self._dry_run:
            self._marina.text(interface, action, **fields)

    def _moved(self, xml: str, before: str) -> str:
        """With the services' URLs that stand behind `before` changed."""
        for old, new in self._urls.items():
            xml = xml.replace(before + escape(old), before + escape(new))
        return xml

    def _specification(self, summary: Element) -> bool:
        if _key(summary) in self._loaded:
            return False
        uri, identifier = summary.findtext("uri", ""), summary.findtext("id", "")
        named = {"specuri": uri, "specversion": summary.findtext("specversion", "")}
        if identifier not in ("", uri):  # YAWL gives the URI for a file that has none
            named["specidentifier"] = identifier
        document = self._moved(
            self._yawl.text("ib", "getSpecification", **named), '<yawlService id="'
        )
        if self._dry_run:
            _check(document)
        self._write("ia", "upload", specXML=document)
        self._loaded.add(_key(summary))
        if gateway := summary.findtext("externalDataGateway"):
            self.report.notes.append(f"{uri} names the data gateway {gateway}, which is not run.")
        return True

    def _account(self, account: Element) -> bool:
        name, password = account.findtext("username", ""), account.findtext("password", "")
        if name in self._accounts:
            self.report.notes.append(
                f"The account {name} keeps the password that it has in Marina."
            )
            return False
        documentation = account.findtext("documentation", "")
        self._write("ia", "createAccount", userID=name, password=password, doco=documentation)
        self._note_password(name, password)
        return True

    def _service(self, service: Element) -> bool:
        name, moved = service.findtext("servicename", ""), self._moved(_xml(service), ' id="')
        if name in self._services:
            if self._services[name] != tree_of(moved)[0].get("id"):
                raise Failed(f"the tenant has a service of that name at {self._services[name]}.")
            return False
        self._write("ia", "newYAWLService", service=moved)
        self._note_password(name, service.findtext("servicepassword", ""))
        return True

    def _note_password(self, name: str, digest: str) -> None:
        if digest in _STOCK_PASSWORDS:
            self.report.notes.append(f"{name} has a password that YAWL ships with. Change it.")

    def _case(self, case_id: str) -> bool:
        exported = self._yawl.text("ib", "exportCaseState", caseID=case_id)
        case = tree_of(exported)
        root = next((one for one in case.iter("runner") if not one.findtext("parent")), None)
        if root is None:
            raise Failed("it has ended in YAWL meanwhile.")
        if (started := self._start_of(case_id)) is not None:
            if started != root.findtext("starttime"):
                raise Failed("the tenant has another case with that number.")
            return False
        name = root.findtext("specificationid/identifier") or root.findtext("specificationid/uri")
        if (name, root.findtext("specificationid/version")) not in self._loaded:
            raise Failed("its specification was not carried.")
        self._write("ib", "importCases", xml=self._moved(exported, "<observer>"))
        for item in case.iterfind("cases/case/workitems/item"):
            if item.findtext("status") == "Fired" and item.find("data/*") is None:
                self.report.notes.append(
                    f"{item.findtext('id', '').rpartition('!')[0]} was added by hand, and YAWL does"
                    " not export its value. Set it with updateWorkItemData after its check-out."
                )
        return True

    def _start_of(self, case_id: str) -> str | None:
        """The log also knows a case that was imported before and has ended since."""
        try:
            log = self._marina.tree("logGateway", "getCaseEvent", caseid=case_id, event="CaseStart")
        except Failed:
            return None
        return log.findtext("caseEvent/event/timestamp")


def _key(summary: Element) -> Key:
    name = summary.findtext("id") or summary.findtext("uri", "")
    return name, summary.findtext("specversion", "")


def _xml(element: Element) -> str:
    return tostring(element, encoding="unicode")


def _check(document: str) -> None:
    try:
        read_specifications(document)
    except Refusal as refusal:
        raise Failed(refusal.message) from None
