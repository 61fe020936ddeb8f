import io
import json
import sys
from decimal import Decimal

import pytest

from marina.cli import main
from tests.client.background import (
    background,  # noqa: F401
    client,  # noqa: F401
    network,  # noqa: F401
    remote,  # noqa: F401
    tenant,  # noqa: F401
)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs `marina` in this process. Gives its JSON, or else all that it has printed."""

    def run(*arguments, code=0, stdin=""):
        monkeypatch.setattr(sys, "argv", ["marina", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as exited:
            main.main()
        out, errors = capsys.readouterr()
        assert exited.value.code == code, out + errors
        return json.loads(out, parse_float=Decimal) if "--json" in arguments else out + errors

    return run


@pytest.fixture
def marina(command, client, monkeypatch):  # noqa: F811
    """The same, for the tenant of `client`."""
    monkeypatch.setenv("MARINA_URL", client.settings.url)
    monkeypatch.setenv("MARINA_API_KEY", client.settings.api_key)
    return command
