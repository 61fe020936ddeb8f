"""What an API key may do. Each operation names the scopes that let a key call it."""

from typing import Literal, get_args

Scope = Literal["read", "launch", "work", "message", "administer"]
Scopes = frozenset[Scope]  # `READ | WORK` lets in a key that has either

SCOPES: tuple[Scope, ...] = get_args(Scope)
READ: Scopes = frozenset({"read"})
LAUNCH: Scopes = frozenset({"launch"})
WORK: Scopes = frozenset({"work"})
MESSAGE: Scopes = frozenset({"message"})
ADMINISTER: Scopes = frozenset({"administer"})  # includes the others
ANY: Scopes = frozenset(SCOPES)
