"""The Http codelet: one call to a tenant's URL, under the callback rules."""

import webencodings

from marina.core.automation.codelets import options_of
from marina.core.automation.http import is_accepted, is_transient, request_of
from marina.core.limits import CASE_DATA_BYTES
from marina.core.model import Values
from marina.core.refusals import Cause, Refusal
from marina_router.delivery import outbound
from marina_router.delivery.dispatcher import outbound_client
from marina_router.delivery.outbound.response import charset_of
from marina_router.services.codelets.attempts import Attempt, RetryableFailure, texts


async def call(attempt: Attempt) -> Values:
    request = request_of(attempt.gateway, attempt.item.data)
    seconds = options_of(attempt.gateway).timeout
    headers = {"idempotency-key": attempt.idempotency_key} | request.headers
    content = _encoded(request.body, charset_of(headers.get("content-type", "")) or "utf-8")
    try:
        response = await outbound_client(attempt.tenant.router).request(
            request.method, request.url, content, headers, seconds, CASE_DATA_BYTES
        )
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
