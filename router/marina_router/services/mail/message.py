"""Writes a mail in the internet's format, and reads a kept one back.

It is written with `email.mime`, since `EmailMessage` would decode `=?…?=` in a user's text.
"""

import mimetypes
from base64 import b64decode
from dataclasses import dataclass, field
from email import message_from_bytes, policy
from email.encoders import encode_base64
from email.header import Header
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formatdate

_SUBJECT_LENGTH, _NAME_LENGTH = 250, 80
_PLAIN_LENGTH = 68


@dataclass(frozen=True, kw_only=True)
class Mail:
    id: str  # the same for every attempt
    to: list[str]  # checked addresses, as is `reply_to`
    subject: str
    text: str
    reply_to: str = ""
    files: list[tuple[str, bytes]] = field(default_factory=list)
    number: int = 0  # of the case whose data it holds


def one_line(text: str, length: int = _SUBJECT_LENGTH) -> str:
    return " ".join(text.split())[:length]


def write_mail(mail: Mail, sender_name: str, sender: str) -> bytes:
    message: MIMEBase = MIMEText(mail.text.replace("\n", "\r\n"), "plain", "utf-8")
    if mail.files:
        message = MIMEMultipart(_subparts=[message, *(_file(*file) for file in mail.files)])
    name = Header(one_line(sender_name, _NAME_LENGTH), "utf-8", header_name="From").encode()
    subject = one_line(mail.subject)
    is_plain = subject.isascii() and subject.isprintable() and "=?" not in subject
    if not is_plain or len(subject) > _PLAIN_LENGTH:
        subject = Header(subject, "utf-8", header_name="Subject").encode()
    message["From"] = f"{name} <{sender}>"
    message["To"] = ", ".join(mail.to)
    if mail.reply_to:
        message["Reply-To"] = mail.reply_to
    message["Subject"] = subject
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = f"<{mail.id}@{sender.rpartition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    return message.as_bytes(policy=policy.compat32.clone(linesep="\r\n"))


def _file(name: str, content: bytes) -> MIMEBase:
    name = one_line(name, 120)
    kind, packing = mimetypes.guess_type(f"/{name}")
    # A mail within a mail may not be in base64, so it goes as plain bytes.
    if not kind or packing or kind.startswith(("message/", "multipart/")):
        kind = "application/octet-stream"
    part = MIMEBase(*kind.split("/"))
    part.set_payload(content)
    encode_base64(part)
    part.add_header("Content-Disposition", "attachment", filename=("utf-8", "", name))
    return part


def read_mail(mail_id: str, content: bytes) -> Mail:
    message = message_from_bytes(content, policy=policy.default)
    text, *files = (part for part in message.walk() if not part.is_multipart())
    return Mail(
        id=mail_id,
        to=str(message["To"]).split(", "),
        subject=str(message["Subject"]),
        text=text.get_content(),
        files=[(part.get_filename(""), b64decode(str(part.get_payload()))) for part in files],
    )
