"""A tenant and its clients, from its founding to the last look at its cases."""

import contextlib
import threading
import time
from functools import partial
from itertools import cycle
from random import Random

from tests.chaos import messages, models
from tests.chaos.faces import JsonFace, NoAnswer, YawlFace
from tests.chaos.records import SERVICE, WEBHOOK, Case, Records, Verb

_THINK_SECONDS = 0.3


class Tenant:
    def __init__(self, marina, listener, name, seed, quota=None):
        self.name, self._handle = name, ""
        self.records = listener.records[name] = Records(name, quota)
        self._random = Random(f"{seed} {name}")
        self._ending = threading.Event()
        self._threads = []
        settings = {"run_automated_tasks": True, "quotas": {"open_cases": quota}}
        self._secrets = marina.admin("POST", "/tenants", json={"name": name, **settings})
        self._json = self._face(JsonFace)
        self._set_up(listener)

    def _set_up(self, listener):
        name, yawl = self.name, self._face(YawlFace)
        for number, document in enumerate([*models.documents(), messages.inbox()]):
            self._json.must("POST", "/specifications", document.encode(), f"model{number}")
        self._json.must("POST", "/webhooks", {"url": listener.url(name, WEBHOOK)}, "webhook")
        yawl.connect()
        self._handle = yawl.handle
        service = (
            f'<yawlService id="{listener.url(name, SERVICE)}">'
            "<servicename>DefaultWorklist</servicename></yawlService>"
        )
        yawl.must("newYAWLService", "ia", service=service)

    def _face(self, kind):
        return kind(self._secrets, self.records, Random(self._random.random()))

    def _habits(self):
        """For each client, its interface and what it does over and over."""
        if self.records.quota:  # more clients than it has room for
            return [(JsonFace, self._keep_a_ledger)] * (self.records.quota + 2)
        habits = [(kind, self._keep_a_ledger) for kind in (JsonFace, YawlFace) * 2]
        habits.append((JsonFace, messages.fill_an_inbox))
        return habits + [(kind, self._found_a_family) for kind in (JsonFace, YawlFace)]

    def start(self):
        for kind, habit in self._habits():
            face = self._face(kind)
            face.handle = self._handle
            self._threads.append(threading.Thread(target=self._work, args=(habit, face)))
            self._threads[-1].daemon = True
            self._threads[-1].start()

    def ask_to_stop(self):
        self._ending.set()

    def _work(self, habit, face):
        while not self._ending.wait(face.random.uniform(0, 2 * _THINK_SECONDS)):
            try:
                habit(face)
            except NoAnswer as silence:
                if isinstance(face, JsonFace):
                    self.records.surprises.append(f"a client has given up: {silence}")
            except Exception as error:
                self.records.surprises.append(f"a client failed: {error!r}")

    def _keep_a_ledger(self, face):
        if case := face.launch(models.LEDGER):
            try:
                self._fill(face, case)
            except NoAnswer:  # it no longer knows what it may do next
                self._face(JsonFace).cancel(case, may_have_ended=True)

    def _fill(self, face, case):
        random, versions = face.random, cycle(models.LEDGER_VERSIONS)
        for _ in range(random.randint(1, 12)):
            face.post(case, Verb.POST, valid=random.random() < 0.9)
            if random.random() < 0.25:
                with contextlib.closing(self._face(JsonFace)) as mover:
                    mover.move(case, next(versions))
            stopping = self._ending.wait(random.uniform(0, 2 * _THINK_SECONDS))
            with contextlib.suppress(NoAnswer):
                face.read(case)
            if stopping:
                break
        random.choice([face.cancel, partial(face.post, verb=Verb.CLOSE)])(case)

    def _found_a_family(self, face):
        if case := face.launch(models.FAMILY):
            with contextlib.suppress(NoAnswer):
                self._face(JsonFace).call("GET", f"/cases/{case}?wait_seconds=5")

    def settle(self, seconds):
        """Cancel the cases that cannot end by themselves, wait for the rest, and record all."""
        for thread in self._threads:
            thread.join()
        until = time.monotonic() + seconds
        while time.monotonic() < until and (left := self._open_cases()):
            for case in left:
                if self._may_cancel(case):
                    self._json.cancel(case["id"], may_have_ended=True)
            time.sleep(1)
        self.records.untaken_messages += self._json.pages("/messages")
        for summary in self._json.pages("/cases"):
            self.records.cases[summary["id"]] = self._record(summary)

    def _may_cancel(self, case):
        return case["specification"]["uri"] == models.LEDGER

    def _record(self, summary):
        number, model = summary["id"], summary["specification"]["uri"]
        case = self._json.must("GET", f"/cases/{number}")
        history = list(self._json.pages(f"/cases/{number}/history"))
        return Case(number, model, case["state"], case["data"], history)

    def _open_cases(self):
        return self._json.must("GET", "/cases?state=open&limit=1000")["items"]
