"""A response from a tenant's URL, and what its headers say."""

import time
from dataclasses import dataclass, field
from email.message import Message
from email.utils import mktime_tz, parsedate_tz

_LONGEST_WAIT_SECONDS = 3600.0


@dataclass(slots=True)
class Response:
    status: int
    body: bytes
    truncated: bool = False
    headers: dict[bytes, bytes] = field(default_factory=dict)  # by name in lower case

    def header(self, name: str) -> str:
        return self.headers.get(name.encode(), b"").decode("latin-1").strip()

    @property
    def charset(self) -> str:
        """The one that Content-Type declares, or nothing."""
        message = Message()
        message["content-type"] = self.header("content-type")
        return message.get_content_charset("")

    @property
    def retry_after(self) -> float:
        """The seconds that Retry-After asks for, up to an hour. 0 if it is absent or unreadable."""
        asked = self.header("retry-after")
        try:
            date = parsedate_tz(asked)
            seconds = mktime_tz(date) - time.time() if date else float(asked)
        except (ValueError, OverflowError):
            return 0
        return min(seconds, _LONGEST_WAIT_SECONDS) if seconds > 0 else 0
