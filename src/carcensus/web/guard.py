"""What stands between the network and the app: who may ask, from which page, and how much they may send."""

import ipaddress
import secrets
import socket
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD_BYTES = 32 * 2**20


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach `host`."""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def refusal(status: int, message: str) -> Response:
    """The form that every error of the API takes."""
    return JSONResponse({"error": message}, status)


class Guard:
    """ASGI middleware. The browser is not trusted: any site that it has open can send requests here."""

    def __init__(self, app: ASGIApp, *, host: str, token: str | None, basemap: str | None) -> None:
        self.app, self.host, self.token = app, host.lower(), token
        tiles = "{0.scheme}://{0.netloc}".format(urlsplit(basemap)) if basemap else ""
        self.headers = {
            # Plotly styles its charts inline.
            "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
            f"img-src 'self' data: blob: {tiles}; media-src 'self' blob:; "
            "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "strict-origin",
            "X-Content-Type-Options": "nosniff",
            # Tomorrow the same address may serve another survey.
            "Cache-Control": "private, no-cache",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self.headers)
            await send(message)

        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request = Request(scope)
        answer = self._check_source(request) or self._check_token(request) or _check_size(request)
        await (answer or self.app)(scope, receive, send_with_headers)

    def _check_source(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        # Another site can point its own name at this machine, but it cannot pose as a bare address.
        direct = not is_loopback(self.host) and (_address(name) or name == socket.gethostname().lower())
        if not (is_loopback(name) or name == self.host or direct):
            return refusal(400, "Unknown Host header: use the address that `carcensus serve` printed.")
        origin = request.headers.get("origin")
        foreign = origin is not None and origin.lower().partition("://")[2] != host
        embedded = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        # A link from elsewhere, such as a notebook, may open a page, and nothing more.
        link = request.headers.get("sec-fetch-dest") == "document" and not request.url.path.startswith("/api")
        if foreign or (embedded and not link):
            return refusal(403, "Requests from other sites are refused.")
        return None

    def _check_token(self, request: Request) -> Response | None:
        if self.token is None:
            return None
        expected = self.token.encode()
        # Cookies ignore ports, so two apps on one machine need different names.
        cookie = f"carcensus-{request.scope['server'][1]}"
        if secrets.compare_digest(request.query_params.get("token", "").encode(), expected):
            welcome = RedirectResponse("/", 303)  # takes the token out of the address bar
            welcome.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return welcome
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if secrets.compare_digest((bearer or request.cookies.get(cookie, "")).encode(), expected):
            return None
        return refusal(401, "A token is needed: open the address that `carcensus serve` printed.")


def _check_size(request: Request) -> Response | None:
    if "transfer-encoding" in request.headers:
        return refusal(411, "An upload must state its Content-Length.")
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        return refusal(413, f"An upload may be at most {MAX_UPLOAD_BYTES // 2**20} MB.")
    return None
