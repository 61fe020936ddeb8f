"""How the operator's commands reach the management API."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from marina.core.refusals import Cause, Refusal
from marina.node.folder import DEFAULT, DataFolder

if TYPE_CHECKING:
    import httpx

DEFAULT_URL = "http://127.0.0.1:8081"
_POLL_SECONDS = 0.25

AdminUrl = Annotated[str, typer.Option("--url", envvar="MARINA_ADMIN_URL", help="The admin port.")]
Data = Annotated[
    Path,
    typer.Option(
        "--data",
        envvar="MARINA_DATA",
        help="The data folder, which knows the URL and token of a Marina on this machine.",
    ),
]


def connect(context: typer.Context, url: AdminUrl = "", data: Data = DEFAULT) -> None:
    context.obj = Admin(url, data)


def command_group(app: typer.Typer, name: str, purpose: str) -> typer.Typer:
    """Its commands find an `Admin` in their context's `obj`."""
    group = typer.Typer(help=purpose, no_args_is_help=True, callback=connect)
    app.add_typer(group, name=name)
    return group


def path_of(collection: str, name: str) -> str:
    """The name stays one step, whatever it holds."""
    return f"/{collection}/{quote(name, safe='', errors='replace').replace('.', '%2E') or '-'}"


def tenant_path(name: str) -> str:
    return path_of("tenants", name)


class Admin:
    def __init__(self, url: str, data: Path, token: str = "") -> None:
        self._token = token
        self._folder = DataFolder(data)
        self._url = (url or self._folder.admin_url() or DEFAULT_URL).rstrip("/")
        self._client: httpx.Client | None = None

    def _connected(self) -> "httpx.Client":
        import httpx

        from marina.client.calls import USER_AGENT

        if self._client is None:
            token = self._token or self._folder.admin_token(create=False)
            self._client = httpx.Client(
                base_url=f"{self._url}/api/v1",
                headers={
                    b"authorization": f"Bearer {token}".encode(),
                    b"user-agent": USER_AGENT.encode(),
                },
                timeout=httpx.Timeout(60, connect=5),
                trust_env=self._url.startswith("https"),  # a proxy would see the token otherwise
            )
        return self._client

    @contextlib.contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator["httpx.Response"]:
        import httpx

        try:
            with self._connected().stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    raise self._refusal(response)
                yield response
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            raise Refusal(Cause.INVALID, f"The admin URL must look like {DEFAULT_URL}.") from None
        except httpx.TransportError as error:
            raise Refusal(
                Cause.UNAVAILABLE,
                f"No answer from Marina at {self._url}: {error or 'it took too long'}."
                " Is it running, and is MARINA_ADMIN_URL right?",
            ) from None

    def _refusal(self, response: "httpx.Response") -> Refusal:
        with contextlib.suppress(ValueError, KeyError, TypeError):
            problem = response.json()
            return Refusal(Cause(problem["type"].rpartition(":")[2]), problem["detail"])
        return Refusal(
            Cause.UNAVAILABLE if response.is_server_error else Cause.INVALID,
            f"{self._url} answered {response.status_code} {response.reason_phrase}."
            " Is it Marina's admin port?",
        )

    def call(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        with self.stream(method, path, json=body, **options) as response:
            response.read()
            try:
                return response.json()
            except ValueError:
                raise self._refusal(response) from None

    def items(self, path: str, **query: Any) -> Iterator[Any]:
        """Of all pages."""
        while True:
            page = self.call("GET", path, params={"limit": 1000} | query)
            yield from page["items"]
            if not page["next"]:
                return
            query["after"] = page["next"]

    def follow(self, path: str, wanted: Callable[[Any], bool]) -> Iterator[Any]:
        """The wanted item of a list, again and again for as long as it is there."""
        while found := next(filter(wanted, self.items(path)), None):
            yield found
            time.sleep(_POLL_SECONDS)
