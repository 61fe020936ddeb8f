"""The Http codelet: one call to a tenant's URL, under the callback rules."""

from collections.abc import Mapping
from functools import partial

import webencodings

from marina.core.automation.codelets import options_of
from marina.core.automation.http import is_accepted, is_transient, request_of, secrets_named
from marina.core.limits import CASE_DATA_BYTES
from marina.core.model import Values
from marina.core.refusals import Cause, Refusal
from marina_router import outbound
from marina_router.outbound.response import charset_of
from marina_router.services.codelets.attempts import Attempt, RetryableFailure, texts
from marina_router.services.secrets.calls import SecretCall


async def call(attempt: Attempt) -> Values:
    try:
        secret_call = _secret_call(attempt)
        response = await secret_call.make(partial(_send, attempt))
    except outbound.ForbiddenUrl as error:
        raise Refusal(Cause.FORBIDDEN, str(error)) from None
    except outbound.Unreachable as error:
        raise RetryableFailure(f"The call had no answer: {error}.") from None
    status = response.status
    if response.truncated or len(response.body) > CASE_DATA_BYTES:
        raise Refusal(Cause.LIMIT, f"The response has more than {CASE_DATA_BYTES:,} bytes.")
    if is_transient(status):
        raise RetryableFailure(f"The call was answered with status {status}.", response.retry_after)
    if not is_accepted(attempt.gateway, status):
        raise Refusal(Cause.INVALID, f"The call was answered with status {status}.")
    if "response" not in attempt.gateway.outputs:
        return texts({"status": status})
    try:
        text = response.text(CASE_DATA_BYTES)
    except ValueError as error:
        # The error may quote a header: in lower case and cut short, which redaction would miss.
        vague = "its charset or Content-Encoding cannot be read"
        reason = vague if await secret_call.has_secrets() else error
        problem = f"The call was answered with status {status}, but not with text: {reason}."
        raise Refusal(Cause.INVALID, problem) from None
    return texts({"status": status, "response": await secret_call.redacted(text)})


def _secret_call(attempt: Attempt) -> SecretCall:
    """Finds the call's host without its secrets, which must have no part in that."""
    gateway, names = attempt.gateway, secrets_named(attempt.gateway)
    url, *others = (
        request_of(gateway, attempt.item.data, dict.fromkeys(names, stand_in)).url
        for stand_in in ("12" if names else "1")
    )
    if any(outbound.parse_url(one).origin != outbound.parse_url(url).origin for one in others):
        raise Refusal(Cause.INVALID, "A secret cannot be a part of a URL's host or port.")
    return SecretCall(attempt.tenant, url, names)


async def _send(attempt: Attempt, secrets: Mapping[str, str], ca: str) -> outbound.Response:
    request = request_of(attempt.gateway, attempt.item.data, secrets)
    seconds = options_of(attempt.gateway).timeout
    headers = {"idempotency-key": attempt.idempotency_key} | request.headers
    content = _encoded(request.body, charset_of(headers.get("content-type", "")) or "utf-8")
    return await attempt.tenant.router.outbound.request(
        request.method, request.url, content, headers, seconds, CASE_DATA_BYTES, ca=ca
    )


def _encoded(body: str, charset: str) -> bytes:
    try:
        encoded: bytes = webencodings.encode(body, charset)
    except (LookupError, UnicodeError):
        problem = f'The body cannot be written in the charset "{charset}" of its content type.'
        raise Refusal(Cause.INVALID, problem) from None
    return encoded
