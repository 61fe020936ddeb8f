"""A set of pages: templates, static files, cookies, forms that cannot be forged, error pages."""

import hashlib
import hmac
import re
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode

import jinja2
import msgspec
from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from marina.core.refusals import Cause, Refusal
from marina.web import languages
from marina.web.pages import formats
from marina.web.pages.idempotency import FormStore, Reply, fingerprint, first_reply
from marina.web.pages.middleware import PageMiddleware
from marina.web.pages.requests import (
    address_of,
    base_of,
    form_of,
    has_own_origin,
    note_typed,
    own_page,
    page_address,
    path_of,
    posted,
    query_with,
    restored_in,
    text_of,
    unsent_in,
)
from marina.web.pages.theme import DEFAULT_COLOUR, stylesheet
from marina.web.pages.unsent import UnsentForm, decode_unsent
from marina.web.statuses import STATUSES
from marina.web.telemetry import NO_TELEMETRY

_HEADINGS = {
    403: "Not allowed",
    404: "Not found",
    413: "Too large",
    429: "Too much at once",
    500: "Something went wrong",
    503: "Not available just now",
}
_MEDIA = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FOREVER = {"cache-control": "public, max-age=31536000, immutable"}
_FLASH_CHARACTERS = 300
_REPEATED = "The form was sent twice, and has acted once."


class Link(NamedTuple):
    label: str
    path: str  # below the site's base, such as "/cases"


class LoginNeeded(Exception):
    """The request needs a login. The site's login.html answers it, and leads back to the page."""


class _EarlyResponse(Exception):
    """The kit answers this request itself, and the endpoint must not run."""

    def __init__(self, response: Response) -> None:
        self.response = response


class Site:
    """A set of pages. `packages` may each have a `templates/` and a `static/` folder.

    `frame` gives the variables of base.html for a request: `brand`, `colour`, `language`,
    `navigation` (a list of `Link`) and `user`. Error pages use it too, so it must not fail.

    A site with forms gives their `store`, and runs its endpoints within `handling`.
    """

    def __init__(
        self,
        name: str,
        *packages: str,
        frame: Callable[[Request], Mapping[str, Any]],
        store: Callable[[Request], FormStore] = lambda request: request.app.state.form_store,
    ) -> None:
        roots = [files(package) for package in (*packages, "marina.web.pages")]
        self._name = name
        self._frame = frame
        self._store = store
        self._static = {
            file.name: file.read_bytes()
            for root in reversed(roots)
            if (root / "static").is_dir()
            for file in (root / "static").iterdir()
        }
        self.templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader([str(root / "templates") for root in roots]),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            extensions=["jinja2.ext.i18n"],
        )
        # Old-style gettext: `_()` gives plain text, which is escaped like any other value.
        self.templates.globals.update(
            _=languages.gettext,
            gettext=languages.gettext,
            ngettext=languages.ngettext,
            pgettext=languages.pgettext,
        )
        self.templates.filters.update(formats.FILTERS)
        self._has_login = "login.html" in self.templates.list_templates()
        self._version = hashlib.sha256(b"".join(self._static.values())).hexdigest()[:10]

    def application(self) -> FastAPI:
        """Makes the site's app, to add routes to and serve.

        Every POST must carry the page's token.
        """
        app = FastAPI(openapi_url=None, dependencies=[Depends(self._check)], telemetry=NO_TELEMETRY)
        app.add_middleware(PageMiddleware)
        app.add_route("/static/{name}", self._serve_static)
        expected = (Refusal, LoginNeeded, _EarlyResponse, HTTPException, RequestValidationError)
        for kind in (*expected, Exception):
            app.add_exception_handler(kind, self._explain)
        return app

    def page(self, request: Request, template: str, status: int = 200, **values: Any) -> Response:
        """Renders a template.

        Status 201 says that a form has acted, so that a repeat gets this page again.
        """
        base = base_of(request)
        visitor = self.cookie(request, "visitor") or secrets.token_urlsafe(16)
        kind, _, flash = unquote(self.cookie(request, "flash")).partition(":")
        frame = self._frame(request)
        languages.use_language(frame.get("language", languages.ENGLISH))
        context = {
            "brand": "Marina",
            "colour": DEFAULT_COLOUR,
            "navigation": [],
            "user": "",
            "request": request,
            "base": base,
            "here": path_of(request),
            "static": lambda name: f"{base}/static/{name}?v={self._version}",
            "query_with": lambda **changes: query_with(request, changes),
            "csrf_token": f"{self._token(request, visitor)}.{secrets.token_urlsafe(12)}",
            "page_address": page_address(request),
            "unsent": unsent_in(request),
            "restored": restored_in(request),
            "flash": languages.translated(flash),
            "flash_is_error": kind == "error",
            **frame,
            "language": languages.language(),
            "script_texts": languages.texts("script"),
            **values,
        }
        context["kit"] = self.templates.get_template("kit.html").make_module(context)
        text = self.templates.get_template(template).render(context)
        response = HTMLResponse(text, status)
        if status == 201:
            request.state.reply = Reply(page=text)
        if restored_in(request):
            self.set_cookie(request, response, "unsent", "")
        if visitor != self.cookie(request, "visitor"):
            self.set_cookie(request, response, "visitor", visitor)
        if flash:
            self.set_cookie(request, response, "flash", "")
        return response

    def json(self, request: Request, **values: Any) -> Response:
        """Answers a script that has no form, and adds the `csrf_token` that it needs to post."""
        visitor = self.cookie(request, "visitor") or secrets.token_urlsafe(16)
        response = JSONResponse({"csrf_token": self._token(request, visitor), **values})
        self.set_cookie(request, response, "visitor", visitor)
        return response

    def redirect(self, request: Request, path: str, notice: str = "", error: str = "") -> Response:
        """Redirects to a path of the site, with a message that the next page shows once."""
        response = RedirectResponse(base_of(request) + path, 303)
        request.state.reply = None if error else Reply(path, notice)
        if message := error or notice:
            flash = f"{'error' if error else 'notice'}:{message[:_FLASH_CHARACTERS]}"
            self.set_cookie(request, response, "flash", quote(flash, safe=""))
        return response

    async def attempt(
        self, request: Request, action: Awaitable[object], path: str, notice: str
    ) -> Response:
        """Awaits an action, then redirects to `path` with the notice or the refusal's message."""
        try:
            await action
        except Refusal as refusal:
            return await self.refuse(request, path, refusal.message)
        return self.redirect(request, path, notice)

    async def refuse(self, request: Request, path: str, error: str) -> Response:
        """Redirects with an error: to the form with what was typed in it, or else to `path`."""
        if (unsent := unsent_in(request)) and unsent.page != "/":
            return await self._back_to_form(request, unsent, error)
        return self.redirect(request, path, error=error)

    async def after_login(self, request: Request, start_page: str) -> Response:
        """Redirects to the form or page that asked for the login."""
        if unsent := unsent_in(request):
            return await self._back_to_form(request, unsent)
        wanted = own_page(request.query_params.get("next", ""))
        return self.redirect(request, start_page if wanted == "/" else wanted)

    async def _back_to_form(
        self, request: Request, unsent: UnsentForm, error: str = ""
    ) -> Response:
        """Stores what was typed and redirects to its form. Call it only for a logged-in user."""
        store, ticket, page = self._store(request), secrets.token_urlsafe(16), own_page(unsent.page)
        key = f"{ticket} {page.partition('?')[0]}"
        await store.claim(key)
        await store.put(key, unsent.encode())
        notice = "What you entered is below. It has not been sent yet."
        notice += f" Choose {', '.join(unsent.files)} again." if unsent.files else ""
        response = self.redirect(request, page, notice, error)
        self.set_cookie(request, response, "unsent", ticket)
        return response

    @asynccontextmanager
    async def handling(self, request: Request) -> AsyncIterator[None]:
        """Wraps an endpoint, after the login check, to answer repeats and restore typed text."""
        store = self._store(request)
        if request.method != "POST":
            if ticket := self.cookie(request, "unsent"):
                key = f"{ticket} {path_of(request)}"
                request.state.restored = decode_unsent(await store.claim(key) or "")
                await store.delete(key)
            yield
            return
        form = await posted(request)
        if "_unsent" in form and (unsent := unsent_in(request)):
            raise _EarlyResponse(await self._back_to_form(request, unsent))
        if "_background" in form:  # a script saves a draft, which is safe to repeat
            yield
            return
        sent = (text_of(form, "csrf_token"), address_of(request), fingerprint(form))
        key = " ".join((self.session(request), *sent))
        if first := await first_reply(store, key):
            raise _EarlyResponse(
                HTMLResponse(first.page)
                if first.page
                else self.redirect(
                    request, first.path, first.notice and f"{first.notice} {_REPEATED}"
                )
            )
        try:
            yield
        finally:
            reply = getattr(request.state, "reply", None)
            with suppress(Refusal):  # the key stays claimed, so a repeat still does nothing
                await (
                    store.put(key, msgspec.json.encode(reply).decode())
                    if reply
                    else store.delete(key)
                )

    def frame(self, request: Request) -> Mapping[str, Any]:
        return self._frame(request)

    def session(self, request: Request) -> str:
        return self.cookie(request, "session")

    def set_session(self, request: Request, response: Response, token: str) -> None:
        """Sets the session cookie. An empty token logs out."""
        self.set_cookie(request, response, "session", token)

    def cookie(self, request: Request, purpose: str) -> str:
        return request.cookies.get(f"{self._name}_{purpose}", "")

    def set_cookie(self, request: Request, response: Response, purpose: str, value: str) -> None:
        scheme = request.headers.get("x-forwarded-proto", request.url.scheme)
        response.set_cookie(
            f"{self._name}_{purpose}",
            value,
            max_age=None if value else 0,
            path=base_of(request) or "/",
            secure=scheme == "https",
            httponly=True,
            samesite="lax",
        )

    def _token(self, request: Request, visitor: str) -> str:
        # Bound to the session too, because a neighbouring site can plant the other cookie.
        return hmac.digest(self.session(request).encode(), visitor.encode(), "sha256").hex()

    async def _check(self, request: Request) -> AsyncIterator[None]:
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            raise Refusal(Cause.NOT_FOUND, "There is no such page.")
        if request.method in ("GET", "HEAD"):
            yield
            return
        async with form_of(request) as form:
            if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
                raise Refusal(Cause.FORBIDDEN, "This form came from another site.")
            visitor, token = self.cookie(request, "visitor"), text_of(form, "csrf_token")
            expected = self._token(request, visitor).encode()
            genuine = visitor and hmac.compare_digest(token.partition(".")[0].encode(), expected)
            if genuine or has_own_origin(request):
                note_typed(request, form)
            if not genuine:
                if unsent_in(request) and not self.session(request) and self._has_login:
                    raise LoginNeeded
                raise Refusal(
                    Cause.FORBIDDEN,
                    "This form is out of date, because you have logged in or out since you "
                    "opened it. Nothing was done.",
                )
            if any("\0" in f"{name}{value}" for name, value in form.multi_items()):
                raise Refusal(Cause.INVALID, "Text may not contain the NUL character.")
            yield

    async def _serve_static(self, request: Request) -> Response:
        name = request.path_params["name"]
        if theme := re.fullmatch(r"theme-([0-9a-fA-F]{6})\.css", name):
            return Response(stylesheet(f"#{theme[1]}"), headers=_FOREVER, media_type="text/css")
        if name not in self._static:
            raise HTTPException(404)
        media_type = _MEDIA[name.rpartition(".")[2]]
        return Response(self._static[name], headers=_FOREVER, media_type=media_type)

    async def _explain(self, request: Request, error: Exception) -> Response:
        if isinstance(error, _EarlyResponse):
            return error.response
        if isinstance(error, LoginNeeded):
            wanted = page_address(request)
            login = "/login" + f"?{urlencode({'next': wanted})}" * (wanted != "/")
            if unsent_in(request):
                return self.page(request, "login.html", 401, action=login)
            return self.redirect(request, login)
        status, message = 500, "Marina could not make this page. The operator's log has the cause."
        if isinstance(error, Refusal):
            status, message = STATUSES[error.cause], error.message
        elif isinstance(error, HTTPException) and error.status_code != 404:
            status, message = error.status_code, error.detail
        elif isinstance(error, HTTPException | RequestValidationError):
            status, message = 404, "There is no such page."
        heading = _HEADINGS.get(status, "That did not work")
        faults = error.faults if isinstance(error, Refusal) else ()
        return self.page(
            request, "error.html", status, heading=heading, message=message, faults=faults
        )
