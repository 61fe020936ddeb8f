"""Callers that work cases on kept-alive connections, never repeat a call, and keep records."""

import asyncio
import contextlib
import http.client
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode, urlsplit

from marina.core.events import CaseStarted, ItemChanged
from marina.store.connect import open_database
from marina.store.secrets import yawl_digest
from marina.store.steps import read_history
from marina.store.tenants import find_tenant
from testbed.deployment import wait_for
from testbed.models import model

TASKS = ("First", "Second", "Third")
_MODEL = model(" > ".join(("start", *TASKS, "end")), uri="three")
_NAME = {"specidentifier": "UID_three", "specversion": "0.1", "specuri": "three"}


class Refused(Exception):
    pass


class YawlConnection:
    """One connection to a tenant's YAWL interfaces."""

    def __init__(self, url, handle="", tls=None):
        self.url, self.handle, self.tls = url, handle, tls
        self.slowest = 0.0
        address = urlsplit(url).netloc
        if tls:
            self.connection = http.client.HTTPSConnection(address, timeout=90, context=tls)
        else:
            self.connection = http.client.HTTPConnection(address, timeout=90)

    @classmethod
    def of(cls, tenant, tls=None):
        """Logged in, and with the model uploaded."""
        line = cls(tenant["yawl_url"], tls=tls)
        password = yawl_digest(tenant["yawl_password"])
        line.handle = line.call("connect", userid="admin", password=password)
        line.call("upload", "ia", specXML=_MODEL)
        line.connection.close()
        return line

    def another(self):
        return YawlConnection(self.url, self.handle, self.tls)

    def call(self, action, interface="ib", **fields):
        body = urlencode({"action": action, "sessionHandle": self.handle} | fields).encode()
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        started = time.monotonic()
        self.connection.request("POST", f"{urlsplit(self.url).path}/{interface}", body, headers)
        response = self.connection.getresponse()
        text = response.read().decode()
        self.slowest = max(self.slowest, time.monotonic() - started)
        if response.status != 200 or "<failure>" in text:
            raise Refused(f"{action}: {response.status} {text[:300]}")
        return text.removeprefix("<response>").removesuffix("</response>")

    def launch(self):
        return int(self.call("launchCase", **_NAME))

    def finish(self, case, task):
        started = self.call("checkout", workItemID=f"{case}:{task}")
        child = re.search(r"<caseid>([^<]*)<", started)[1]
        self.call("checkin", workItemID=f"{child}:{task}", data=f"<{task}/>")

    def park(self, count, callers=8):
        """Launch cases and leave them open. Gives their numbers."""
        with ThreadPoolExecutor(callers) as threads:
            shares = threads.map(self._launch_many, [count // callers] * callers)
            return [case for share in shares for case in share]

    def _launch_many(self, count):
        line = self.another()
        with contextlib.closing(line.connection):
            return [line.launch() for _ in range(count)]


class Traffic:
    """Runs within a `with`. A caller stops at its first failure, which goes into `failures`."""

    def __init__(self, line, callers=4, pause=0.04):
        self.acknowledged = {}  # case -> how many of its tasks
        self.failures = []
        self.lines = [line.another() for _ in range(callers)]
        self._pause = pause
        self._ending = threading.Event()
        self._threads = [threading.Thread(target=self._work, args=[one]) for one in self.lines]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        for thread in self._threads:
            thread.join()

    def _work(self, line):
        try:
            while not self._ending.is_set():
                case = line.launch()
                assert case not in self.acknowledged
                self.acknowledged[case] = 0
                for task in TASKS:
                    line.finish(case, task)
                    self.acknowledged[case] += 1
                    time.sleep(self._pause)
        except Exception as failure:
            self.failures.append(failure)
        line.connection.close()

    def goes_on(self, cases=12):
        """Wait until every call that is under way now, and some more, have been answered."""
        before = list(self.acknowledged)
        wait_for(
            lambda: (
                self.failures
                or (
                    len(self.acknowledged) >= len(before) + cases
                    and all(self.acknowledged[case] == len(TASKS) for case in before)
                )
            )
        )
        assert self.failures == []

    def take_longest_pause(self):
        longest = max(line.slowest for line in self.lines)
        for line in self.lines:
            line.slowest = 0.0
        return longest

    def check_against(self, database_url, tenant):
        """Each acknowledged command is there once. One that was cut off may be there too."""
        histories = read_database(database_url, _histories, tenant["name"], self.acknowledged)
        for case, events in histories.items():
            assert sum(type(event) is CaseStarted for event in events) == 1
            done = Counter(
                event.item.task
                for event in events
                if type(event) is ItemChanged and event.output is not None
            )
            count = self.acknowledged[case]
            assert done in (Counter(TASKS[:count]), Counter(TASKS[: count + 1])), case


def _histories(connection, name, cases):
    tenant_id = find_tenant(connection, name).id
    return {
        case: [one.event for one in read_history(connection, tenant_id, case)[0]] for case in cases
    }


def read_database(url, query, *arguments):
    async def read():
        database = open_database(url)
        try:
            return await database.read(query, *arguments)
        finally:
            await database.close()

    return asyncio.run(read())


def shares_of(operator, seconds=2):
    """The part of the requests that each serving router takes over the next seconds."""
    before = {router["id"]: router["requests"] for router in operator.routers("serving")}
    time.sleep(seconds)
    served = [one["requests"] - before.get(one["id"], 0) for one in operator.routers("serving")]
    return [count / max(1, sum(served)) for count in served]
