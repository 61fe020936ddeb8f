"""The Http codelet: one call to a tenant's URL, under the callback rules."""

import hashlib

import webencodings

from marina.core.automation.codelets import options_of
from marina.core.documents import inner_xml, parse
from marina.core.limits import CASE_DATA_BYTES
from marina.core.model import Values
from marina.core.refusals import Cause, Refusal
from marina_router.delivery import outbound
from marina_router.delivery.dispatcher import outbound_client
from marina_router.delivery.outbound.response import charset_of
from marina_router.services.codelets.attempts import Attempt, RetryableFailure, texts

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_WORTH_REPEATING = (408, 429)


async def call(attempt: Attempt) -> Values:
    settings, body = attempt.settings, _body(attempt)
    method = settings.choice("method", _METHODS, "POST" if body else "GET")
    url, seconds = settings.text("url"), options_of(attempt.gateway).timeout
    headers = _headers(attempt, body)
    content = _encoded(body, charset_of(headers.get("content-type", "")) or "utf-8")
    try:
        response = await outbound_client(attempt.tenant.router).request(
            method, url, content, headers, seconds, CASE_DATA_BYTES
        )
    except outbound.ForbiddenUrl as error:
        raise Refusal(Cause.FORBIDDEN, str(error)) from None
    except outbound.Unreachable as error:
        raise RetryableFailure(f"The call had no answer: {error}.") from None
    status = response.status
    if response.truncated or len(response.body) > CASE_DATA_BYTES:
        raise Refusal(Cause.LIMIT, f"The response has more than {CASE_DATA_BYTES:,} bytes.")
    if status >= 500 or status in _WORTH_REPEATING:
        raise RetryableFailure(f"The call was answered with status {status}.", response.retry_after)
    if status >= 300 and "status" not in attempt.gateway.outputs:
        raise Refusal(Cause.INVALID, f"The call was answered with status {status}.")
    if "response" not in attempt.gateway.outputs:
        return texts({"status": status})
    try:
        return texts({"status": status, "response": response.text(CASE_DATA_BYTES)})
    except ValueError as error:
        problem = f"The call was answered with status {status}, but not with text: {error}."
        raise Refusal(Cause.INVALID, problem) from None


def _encoded(body: str, charset: str) -> bytes:
    try:
        encoded: bytes = webencodings.encode(body, charset)
    except (LookupError, UnicodeError):
        problem = f'The body cannot be written in the charset "{charset}" of its content type.'
        raise Refusal(Cause.INVALID, problem) from None
    return encoded


def _body(attempt: Attempt) -> str:
    """Build the request's body.

    A parameter with elements in it is sent as XML, and any other as its text.
    """
    given = attempt.inputs.get("body")
    if given is None:
        return attempt.gateway.attributes.get("body", "")
    element = parse(given)
    return inner_xml(element) if len(element) else element.text or ""


def _idempotency_key(attempt: Attempt) -> str:
    """A key that all attempts of one work item share.

    An item's id recurs after a restore, and an import may rename its tenant. Times stay.
    """
    tenant, item = attempt.tenant.record, attempt.item
    if item.enabled_at >= tenant.timed_ids_since:
        call = f"{tenant.created_at} {attempt.number}{item.id} {item.enabled_at}"
    else:
        call = f"{tenant.name} {attempt.number}{item.id}"
    return hashlib.sha256(call.encode()).hexdigest()[:32]


def _headers(attempt: Attempt, body: str) -> dict[str, str]:
    headers = {"idempotency-key": _idempotency_key(attempt)}
    if body:
        headers["content-type"] = attempt.settings.text("contentType", "application/json")
    for line in filter(str.strip, attempt.settings.text("headers", "").splitlines()):
        name, colon, value = line.partition(":")
        if not colon:
            raise Refusal(Cause.INVALID, "Each line of its headers must look like Name: value.")
        headers[name.strip().lower()] = value.strip()
    return headers
