"""A response from a tenant's URL, and what its headers say."""

import re
import time
import zlib
from dataclasses import dataclass, field
from email.message import Message
from email.utils import mktime_tz, parsedate_tz

import webencodings

_LONGEST_WAIT_SECONDS = 3600.0
_XML_ENCODING = re.compile(rb"""<\?xml[^>]{1,100}encoding\s*=\s*["']([\w.:-]{1,40})""")
_GZIP_OR_DEFLATE = zlib.MAX_WBITS | 32


def charset_of(content_type: str) -> str:
    """The charset that a Content-Type declares, or nothing."""
    message = Message()
    message["content-type"] = content_type
    return message.get_content_charset("")


@dataclass(slots=True)
class Response:
    status: int
    body: bytes
    truncated: bool = False
    headers: dict[bytes, bytes] = field(default_factory=dict)  # by name in lower case

    def header(self, name: str) -> str:
        return self.headers.get(name.encode(), b"").decode("latin-1").strip()

    def text(self, most_bytes: int) -> str:
        """The body in its declared charset, or else UTF-8. A `ValueError` says why it is none."""
        body = self._decompressed(most_bytes)
        in_xml = _XML_ENCODING.match(body)
        charset = charset_of(self.header("content-type")) or (in_xml and in_xml[1].decode())
        try:
            text: str = webencodings.decode(body, charset or "utf-8", "strict")[0]
        except LookupError:
            raise ValueError(f"it declares the unknown charset {charset!r:.50}") from None
        except UnicodeError:
            expected = "as it declares" if charset else "and declares no other charset"
            raise ValueError(f"it is not {charset or 'UTF-8'}, {expected}") from None
        return text

    def _decompressed(self, most_bytes: int) -> bytes:
        coding = self.header("content-encoding").lower()
        if coding in ("", "identity") or not self.body:
            return self.body
        decompressor = zlib.decompressobj(_GZIP_OR_DEFLATE)
        try:
            body = decompressor.decompress(self.body, most_bytes)
        except zlib.error:
            raise ValueError(f"its Content-Encoding {coding!r:.50} cannot be read") from None
        if not decompressor.eof or decompressor.unused_data:
            raise ValueError(f"it is not one whole {coding} stream of {most_bytes:,} bytes at most")
        return body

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
