"""The HTTP status of a refusal, on pages and in the APIs."""

from marina.core.refusals import Cause

STATUSES = {
    Cause.UNAUTHENTICATED: 401,
    Cause.FORBIDDEN: 403,
    Cause.NOT_FOUND: 404,
    Cause.CONFLICT: 409,
    Cause.LIMIT: 413,
    Cause.INVALID: 422,
    Cause.QUOTA: 429,
    Cause.RATE: 429,
    Cause.UNAVAILABLE: 503,
}
