"""Sends messages to cases. See docs/messages.md."""

from marina_router.services.messages.delivery import match, resume_messages
from marina_router.services.messages.sending import Sent, discard, send

__all__ = ["Sent", "discard", "match", "resume_messages", "send"]
