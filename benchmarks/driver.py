"""Works cases over Interface B as a resource service does: on announcements, a call at a time."""

import asyncio
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from time import monotonic, perf_counter
from urllib.parse import quote_plus, urlencode, urlsplit

from httptools import HttpRequestParser
from yarl import query_to_pairs

from benchmarks.workloads import FRESH
from marina.store.secrets import yawl_digest
from marina_router.outbound.connection import Connection

_ITEM = re.compile(r"<taskid>([^<]*)</taskid><caseid>([^<]*)<.*?<status>([^<]*)<")
_ANSWER = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
_numbers = count(1)


class Failure(Exception):
    pass


class _Announcements(asyncio.Protocol):
    def __init__(self, cases):
        self.cases, self.parser = cases, HttpRequestParser(self)
        self.body = self.url = b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.url = url

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        body, self.body = self.body, b""
        self.transport.write(_ANSWER)
        if b"announceItemEnabled" in body:
            task, path, _ = _ITEM.search(dict(query_to_pairs(body.decode()))["workItem"]).groups()
            self.cases[self.url, path.partition(".")[0]].put_nowait((path, task))
        elif b"announceCaseCompleted" in body:
            self.cases[self.url, dict(query_to_pairs(body.decode()))["caseID"]].put_nowait(None)


class Inbox:
    """The default worklist of any number of tenants."""

    async def __aenter__(self):
        self.cases = defaultdict(asyncio.Queue)
        self._server = await asyncio.get_running_loop().create_server(
            lambda: _Announcements(self.cases), "127.0.0.1", 0, backlog=1024
        )
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()


@dataclass
class Session:
    """A tenant that is logged in, with the inbox as its default worklist."""

    path: str
    handle: str = ""


class Caller:
    """With `stock`, it calls as YAWL's own client classes do."""

    def __init__(self, url, inbox=None, stock=False):
        self.address = urlsplit(url).hostname, urlsplit(url).port
        self.inbox, self.stock = inbox, stock
        self.connection = None
        self.latencies = []

    async def post(self, session, form, interface="ib"):
        started = perf_counter()
        if not (self.connection and self.connection.usable):
            loop = asyncio.get_running_loop()
            _, self.connection = await loop.create_connection(Connection, *self.address)
        body = f"sessionHandle={session.handle}&{form.replace(FRESH, str(next(_numbers)))}"
        request = (
            f"POST {session.path}/{interface} HTTP/1.1\r\nHost: marina\r\n"
            f"Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {len(body)}"
            f"\r\n\r\n{body}"
        )
        reply = (await self.connection.exchange(request.encode(), 1 << 30)).body.decode()
        if self.stock:
            self.close()
        self.latencies.append(perf_counter() - started)
        if "<failure>" in reply or not reply.startswith("<response>"):
            raise Failure(f"{form[:80]}: {reply[:300]}")
        return reply[len("<response>") : -len("</response>")]

    async def call(self, session, form):
        if self.stock:
            await self.post(session, "action=checkConnection")
        return await self.post(session, form)

    def close(self):
        if self.connection:
            self.connection.close()

    async def log_in(self, tenant):
        session = Session(urlsplit(tenant["yawl_url"]).path.removesuffix("/ib"))
        password = quote_plus(yawl_digest(tenant["yawl_password"]))
        session.handle = await self.post(
            session, f"action=connect&userid=admin&password={password}"
        )
        if self.inbox:
            service = (
                f'<yawlService id="{self.inbox.url}{session.path}"><servicename>DefaultWorklist'
                "</servicename><servicepassword>none</servicepassword></yawlService>"
            )
            await self.post(
                session, urlencode({"action": "newYAWLService", "service": service}), "ia"
            )
        return session

    async def upload(self, session, workload):
        await self.post(
            session, urlencode({"action": "upload", "specXML": workload.document}), "ia"
        )
        return Script(session, workload)

    async def run_case(self, script):
        """Gives the number of tasks that it completed."""
        session, workload, done = script.session, script.workload, 0
        case = (session.path.encode(), await self.call(session, script.launch))
        announced = self.inbox.cases[case]
        while item := await announced.get():
            path, task = item
            if task in workload.ignored:
                continue
            reply = await self.call(session, f"action=checkout&workItemID={path}:{task}")
            if task in workload.many:
                reply = await self.call(session, f"action=getChildren&workItemID={path}:{task}")
            for _, child, status in _ITEM.findall(reply):
                if status == "Fired":
                    await self.call(session, f"action=checkout&workItemID={child}:{task}")
                await self.call(session, f"{script.check_in(task)}&workItemID={child}:{task}")
                done += 1
        del self.inbox.cases[case]
        return done


class Script:
    def __init__(self, session, workload):
        self.session, self.workload = session, workload
        name = workload.name
        launch = {"specidentifier": f"UID_{name}", "specversion": "0.1", "specuri": name}
        launch |= {"caseParams": workload.launch} if workload.launch else {}
        self.launch = urlencode({"action": "launchCase"} | launch)
        self._check_ins = {}

    def check_in(self, task):
        if task not in self._check_ins:
            data = f"<{task}>{self.workload.outputs.get(task, '')}</{task}>"
            self._check_ins[task] = urlencode({"action": "checkin", "data": data})
        return self._check_ins[task]


@dataclass
class Run:
    tasks: int
    seconds: float
    latencies: list

    @property
    def rate(self):
        return self.tasks / self.seconds

    def ms(self, quantile):
        return self.latencies[int(len(self.latencies) * quantile)] * 1000


async def drive(url, inbox, choose_script, seconds, clients=32, stock=False):
    """Only finished cases count, and a refused call ends the measurement."""
    callers = [Caller(url, inbox, stock) for _ in range(clients)]
    started = monotonic()

    async def work(caller):
        done = 0
        while monotonic() < started + seconds:
            done += await caller.run_case(choose_script())
        caller.close()
        return done

    tasks = sum(await asyncio.wait_for(asyncio.gather(*map(work, callers)), seconds + 120))
    latencies = sorted(latency for caller in callers for latency in caller.latencies)
    return Run(tasks, monotonic() - started, latencies)
