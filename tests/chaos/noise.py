"""A tenant that takes all it can get: endless loops, large bodies in bursts, and whole logs."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from tests.chaos import models
from tests.chaos.clients import Tenant
from tests.chaos.faces import JsonFace, NoAnswer
from tests.chaos.records import Case, Verb

_LOOP_BYTES = 20_000
_LOOP_SECONDS = 1.5
_BURST, _BURST_BYTES = 8, 2_000_000
_REST_SECONDS = 4


class NoisyTenant(Tenant):
    """It may be refused or slowed. Its cases must still end when it cancels them."""

    def _set_up(self, listener):
        self._json.must("POST", "/specifications", models.endless().encode(), "model")
        self._json.must("POST", "/webhooks", {"url": listener.dead_url()}, "webhook")

    def _habits(self):
        return [(JsonFace, self._loop), (JsonFace, self._flood)]

    def _launch(self, face, text, rounds):
        command = face.begin(Verb.NOISE)
        body = {"specification": models.ENDLESS, "data": {"text": text, "rounds": rounds}}
        status, reply = face.call("POST", "/cases", body, command.token)
        face.end(command, status < 300, reply, may_be_refused=status in (422, 429))
        return reply["id"] if status < 300 else None

    def _loop(self, face):
        with contextlib.suppress(NoAnswer):
            if case := self._launch(face, "x" * _LOOP_BYTES, 0):
                self._ending.wait(_LOOP_SECONDS)
                face.cancel(case)
                face.send("GET", f"/api/v1/cases/{case}/xes", None, face.authorization)
        self._ending.wait(_REST_SECONDS)

    def _flood(self, _):
        """These launches are wrong at their very end, so they fill memory and not the disk."""

        def launch(face):
            with contextlib.suppress(NoAnswer), contextlib.closing(face):
                self._launch(face, "x" * _BURST_BYTES, "many")

        with ThreadPoolExecutor(_BURST) as threads:
            list(threads.map(launch, [self._face(JsonFace) for _ in range(_BURST)]))
        self._ending.wait(_REST_SECONDS)

    def _may_cancel(self, case):
        return True

    def _record(self, summary):
        return Case(summary["id"], models.ENDLESS, summary["state"], {}, [])
