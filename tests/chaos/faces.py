"""The same commands on the JSON API and on YAWL's interfaces, each with a record of its outcome."""

import http.client
import json
import re
import time
from itertools import count
from urllib.parse import urlencode, urlsplit

from marina.store.database import DISK_FULL
from marina.store.secrets import yawl_digest
from tests.chaos.models import LEDGER, LEDGER_VERSIONS, entries_of
from tests.chaos.records import Command, Outcome, Read, Verb

_PATIENCE_SECONDS = 240
_CALL_SECONDS = 60
_HASTY_SECONDS = 1.5
_MOST_ATTEMPTS = 2000
_tokens = count(1)


class NoAnswer(Exception):
    """The call may or may not have taken effect."""


class DiskWasFull(NoAnswer):
    """A refusal, after which a client gives its case up as it does after silence."""


class Face:
    def __init__(self, tenant, records, random):
        self.tenant, self.records, self.random = tenant, records, random
        address = urlsplit(tenant["yawl_url"]).netloc
        self._connection = http.client.HTTPConnection(address, timeout=_CALL_SECONDS)

    def close(self):
        self._connection.close()

    def _connect(self):
        try:
            self._connection.connect()
        except OSError as error:
            raise NoAnswer(repr(error)) from None

    def send(self, method, path, body, headers, seconds=_CALL_SECONDS):
        connection = self._connection
        if not connection.sock:
            insisting(self._connect)
        try:
            connection.sock.settimeout(seconds)
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            status, text = response.status, response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise NoAnswer(repr(error)) from None
        if status >= 500:
            if status != 503:
                self.records.surprises.append(f"{method} {path} gave {status}")
            raise NoAnswer(text)
        return status, text

    def begin(self, verb, case=""):
        command = Command(verb, f"t{next(_tokens)}", case, time.monotonic())
        self.records.commands.append(command)
        return command

    def end(self, command, succeeded, text, may_be_refused):
        command.answered = time.monotonic()
        command.outcome = Outcome.ACKNOWLEDGED if succeeded else Outcome.REFUSED
        if not succeeded and not may_be_refused:
            self.records.surprises.append(f"{command.verb} {command.token} {command.case}: {text}")
        return succeeded


def insisting(call):
    until = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return call()
        except NoAnswer:
            if time.monotonic() > until:
                raise
            time.sleep(0.2)


class JsonFace(Face):
    """Repeats a command under its idempotency key until it has an answer."""

    @property
    def authorization(self):
        return {"Authorization": f"Bearer {self.tenant['api_key']}"}

    def call(self, method, path, body=None, key="", seconds=_CALL_SECONDS):
        headers = self.authorization | ({"Idempotency-Key": key} if key else {})
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        status, text = self.send(method, f"/api/v1{path}", content, headers, seconds)
        return status, json.loads(text)

    def must(self, method, path, body=None, key=""):
        status, reply = insisting(lambda: self.call(method, path, body, key))
        assert status < 300, reply
        return reply

    def pages(self, path):
        cursor = ""
        while cursor is not None:
            page = self.must("GET", f"{path}?limit=1000&cursor={cursor}")
            yield from page["items"]
            cursor = page["next_cursor"]

    def _command(self, command, path, body, refusals=()):
        attempts = 0

        def attempt():
            nonlocal attempts
            attempts += 1
            # One who gives up early sends the repeat while the first is still under way.
            is_hasty = attempts == 1 and self.random.random() < 0.5
            seconds = _HASTY_SECONDS if is_hasty else _CALL_SECONDS
            return self.call("POST", path, body, command.token, seconds)

        status, reply = insisting(attempt)
        while status == 429 and attempts > 1:  # which says nothing of the earlier attempts
            if attempts > _MOST_ATTEMPTS:
                raise NoAnswer(f"the quota never has room: {reply}")
            time.sleep(0.2)
            status, reply = insisting(attempt)
        succeeded = self.end(command, status < 300, reply, status in refusals)
        repeats = succeeded and self.random.random() < 0.1
        if repeats and (again := insisting(attempt)) != (status, reply):
            self.records.surprises.append(f"{command.token} gave {reply}, and then {again}")
        return reply if succeeded else None

    def launch(self, model):
        command = self.begin(Verb.LAUNCH)
        body = {"specification": model, "data": {"token": command.token}}
        if reply := self._command(command, "/cases", body, [429] if self.records.quota else []):
            command.case = reply["id"]
        return command.case

    def post(self, case, verb, valid=True):
        command = self.begin(verb, case)
        data = {"entry": command.token, "last": verb is Verb.CLOSE if valid else "perhaps"}
        path = f"/items/{case}:Post/complete"
        self._command(command, path, {"data": data}, [] if valid else [422])

    def move(self, case, version):
        command = self.begin(Verb.MOVE, case)
        body = {"version": version, "reason": command.token}
        self._command(command, f"/cases/{case}/migrate", body)

    def message(self, command, name, key, data):
        return self._command(command, "/messages", {"name": name, "key": key, "data": data})

    def cancel(self, case, may_have_ended=False):
        command = self.begin(Verb.CANCEL, case)
        self._command(command, f"/cases/{case}/cancel", None, [404, 409] if may_have_ended else [])

    def read(self, case):
        sent = time.monotonic()
        status, reply = self.call("GET", f"/cases/{case}")
        entries = entries_of(reply["data"]["log"]) if status == 200 else None
        self.records.reads.append(Read(case, sent, entries))


class YawlFace(Face):
    """It has no idempotency keys, so a command is sent once."""

    handle = ""

    def call(self, action, interface="ib", **fields):
        body = urlencode({"action": action, "sessionHandle": self.handle} | fields).encode()
        path = f"{urlsplit(self.tenant['yawl_url']).path}/{interface}"
        _, text = self.send("POST", path, body, {})
        text = text.removeprefix("<response>").removesuffix("</response>")
        if "<failure>" in text and re.search("Try again|not available", text):
            raise NoAnswer(text)
        if DISK_FULL in text:
            raise DiskWasFull(text)
        return "<failure>" not in text, text

    def must(self, action, interface="ib", **fields):
        succeeded, text = insisting(lambda: self.call(action, interface, **fields))
        assert succeeded, text
        return text

    def connect(self):
        password = yawl_digest(self.tenant["yawl_password"])
        self.handle = self.must("connect", userid="admin", password=password)

    def _command(self, command, action, may_be_refused=False, **fields):
        try:
            succeeded, text = self.call(action, **fields)
        except DiskWasFull:
            self.end(command, False, DISK_FULL, may_be_refused=True)
            raise
        return text if self.end(command, succeeded, text, may_be_refused) else ""

    def launch(self, model):
        command = self.begin(Verb.LAUNCH)
        data = f"<{model}><token>{command.token}</token></{model}>"
        command.case = self._command(command, "launchCase", specuri=model, caseParams=data)
        return command.case

    def post(self, case, verb, valid=True):
        started = self._command(self.begin(Verb.START, case), "checkout", workItemID=f"{case}:Post")
        if not started:
            return
        item = re.search("<caseid>([^<]*)<", started)[1] + ":Post"
        log = re.search("<log>[^<]*</log>", started)[0]

        def check_in(last, wrong=False):
            command = self.begin(verb, case)
            data = f"<Post>{log}<last>{last}</last><entry>{command.token}</entry></Post>"
            self._command(command, "checkin", wrong, workItemID=item, data=data)

        if not valid:
            check_in("perhaps", wrong=True)
        check_in("true" if verb is Verb.CLOSE else "false")

    def cancel(self, case):
        self._command(self.begin(Verb.CANCEL, case), "cancelCase", caseID=case)

    def read(self, case):
        sent = time.monotonic()
        found, text = self.call("getCaseData", caseID=case)
        entries = entries_of(re.search("<log>([^<]*)<", text)[1]) if found else None
        if found and self.random.random() < 0.2:  # a list that is merged from all engines
            listed = "".join(
                self.call("getCasesForSpecification", specuri=LEDGER, specversion=version)[1]
                for version in LEDGER_VERSIONS
            )
            entries = entries if f"<caseID>{case}</caseID>" in listed else None
        self.records.reads.append(Read(case, sent, entries))
