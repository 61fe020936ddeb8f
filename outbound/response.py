"""A response from a tenant's URL, and what its headers say."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Response:
    status: int
    body: bytes
    truncated: bool = False
    headers: dict[bytes, bytes] = field(default_factory=dict)  # by name in lower case
