"""Stand-ins for the servers that Http tasks call."""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from marina.client.calls import encode
from marina.core.automation.codelets import gateway_of
from marina.core.automation.http import HttpRequest, is_accepted, is_transient, request_of
from marina.core.items import Item
from marina.core.refusals import Cause, Refusal
from marina.core.simulation.local_engine import EngineCase, TransientFailure


class Request(HttpRequest):
    """A call that a task has made."""

    @property
    def json(self) -> Any:
        return msgspec.json.decode(self.body)


@dataclass(frozen=True)
class Response:
    status: int = 200
    json: object = None
    text: str = ""


Responder = Callable[[Request], Response]


class HttpStandIns:
    def __init__(self) -> None:
        self.requests: list[Request] = []
        self._responders: list[tuple[str, Responder]] = []

    def add(self, pattern: str, responder: Responder) -> None:
        self._responders.insert(0, (pattern, responder))

    def call(self, case: EngineCase, item: Item) -> dict[str, object]:
        gateway = gateway_of(case.spec, item)
        request = Request(**asdict(request_of(gateway, item.data)))
        self.requests.append(request)
        response = self._responder(item, request)(request)
        problem = f"The call was answered with status {response.status}."
        if is_transient(response.status):
            raise TransientFailure(problem)
        if not is_accepted(gateway, response.status):
            raise Refusal(Cause.INVALID, problem)
        text = response.text if response.json is None else encode(response.json).decode()
        return {"status": response.status, "response": text}

    def _responder(self, item: Item, request: Request) -> Responder:
        call = f"{request.method} {request.url}"
        for pattern, responder in self._responders:
            # A URL is full of what other wildcards would use, such as `?` and `[`.
            expression = ".*".join(map(re.escape, pattern.split("*")))
            if re.fullmatch(expression, call) or re.fullmatch(expression, request.url):
                return responder
        known = "".join(f"\n  does not match: {pattern}" for pattern, _ in self._responders)
        raise AssertionError(
            f"{item.task} calls {call}, and nothing stands in for that. Before this step, add:\n"
            f'  workflow.http("{call}", json={{...}}){known}'
        )
