"""Sends messages to cases. See docs/messages.md."""

from marina_router.services.messages.delivery import match, resume_messages
from marina_router.services.messages.sending import Sent, discard, find_messages, send

__all__ = ["Sent", "discard", "find_messages", "match", "resume_messages", "send"]
