"""A real OpenID provider on loopback, which can be made to send what it should not."""

import base64
import contextlib
import hashlib
import threading
import warnings
from operator import attrgetter

import flask
import httpx
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from joserfc import jwt
from joserfc.jwk import RSAKey
from werkzeug.serving import make_server

with warnings.catch_warnings(record=True):  # it uses parts of Authlib that are deprecated
    import oidc_provider_mock

# Its last release for Python 3.11 predates two changes in Authlib's interface for servers.
for name in ("redirect_uri", "data"):
    setattr(FlaskOAuth2Request, name, property(attrgetter(f"payload.{name}")))
grant = oidc_provider_mock._app.OpenIDCode
grant.resolve_client_private_key = lambda self, _: self.get_jwt_config(None)["key"]
grant.get_client_algorithm = lambda self, _: self.get_jwt_config(None)["alg"]
grant.get_client_claims = lambda self, client: {
    "iss": self.get_jwt_config(None)["iss"],
    "aud": [client.get_client_id()],
}


class Provider:
    """`forge` replaces the ID token, `announce` and `user_info` amend those two documents."""

    def __init__(self):
        self.app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
        self.app.before_request(self._before)
        self.app.after_request(self._after)
        self._challenges = {}
        self.reset()

    def reset(self):
        self.forge, self.announce, self.user_info, self.calls = None, {}, {}, []
        self.down = False

    @contextlib.contextmanager
    def serving(self, address="127.0.0.1", tls=None):
        server = make_server(address, 0, self.app, threaded=True, ssl_context=tls)
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        try:
            yield f"{'https' if tls else 'http'}://{address}:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
            server.server_close()

    def register(self, *redirect_uris):
        """Gives the settings of a new client, as Marina's API takes them."""
        asked = {"redirect_uris": redirect_uris}
        made = self.app.test_client().post("/oauth2/clients", json=asked).json
        return {"issuer": self.url} | {name: made[name] for name in ("client_id", "client_secret")}

    def put_user(self, subject, **claims):
        assert self.app.test_client().put(f"/users/{subject}", json=claims).status_code == 204

    def signed(self, claims, key=None, algorithm="RS256"):
        header = {"alg": algorithm, "kid": self.key.thumbprint()}
        return jwt.encode(header, claims, key or self.key, [algorithm])

    async def callback_for(self, http, start, subject, **form):
        """Logs in at the provider, and gives the address to which that sends the browser."""
        started = await http.get(start)
        self.asked = httpx.URL(started.headers["location"]).params
        answer = await http.post(started.headers["location"], data={"sub": subject, **form})
        return answer.headers["location"]

    def _before(self):
        request = flask.request
        self.calls.append(request.base_url)
        if self.down:
            return "down", 503
        if request.path == "/oauth2/token":  # the package itself does not check PKCE
            digest = hashlib.sha256(request.form["code_verifier"].encode()).digest()
            challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
            if self._challenges.get(request.form["code"]) != (challenge, "S256"):
                return {"error": "invalid_grant"}, 400

    def _after(self, response):
        request = flask.request
        if request.path == "/oauth2/authorize" and response.location:
            challenge = (request.args["code_challenge"], request.args["code_challenge_method"])
            self._challenges[httpx.URL(response.location).params.get("code")] = challenge
        if response.status_code != 200 or not response.is_json:
            return response
        changes = {"/.well-known/openid-configuration": self.announce, "/userinfo": self.user_info}
        body = response.json | changes.get(request.path, {})
        if "id_token" in body:
            jwk = flask.g.oidc_provider_mock_storage.jwk
            if not hasattr(self, "key"):
                self.key = RSAKey.import_key(jwk.as_dict(is_private=True))
            if self.forge:
                body["id_token"] = self.forge(jwt.decode(body["id_token"], self.key).claims)
            self.last_token = body["id_token"]
        response.data = flask.json.dumps(body)
        return response
