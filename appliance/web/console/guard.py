"""What every request passes before any route sees it. Whatever isn't named as public is refused."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, RedirectResponse

from exfilwatch.appliance.store.database import StoreError
from exfilwatch.appliance.web.console import access, rendering

LARGEST_BODY = 256 << 10  # bytes
_PUBLIC = ("/healthz", "/login")
_READING = ("GET", "HEAD")
_HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' '{rendering.BASE_STYLE_HASH}'; "
        "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


async def guard(request: Request, route: Callable[[Request], Awaitable[Response]]) -> Response:
    response = _malformed(request) or await _unauthorised(request) or await route(request)
    response.headers.update(_HEADERS)
    is_static = request.scope["path"].startswith("/static/")
    response.headers.setdefault("Cache-Control", "private, no-cache" if is_static else "no-store")
    return response


def refusal(request: Request, status: int, why: str) -> Response:
    if _is_for_programs(request):
        return JSONResponse(
            {"detail": why}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None
        )
    return rendering.bare("refusal.html", status, code=status, why=why)


def _malformed(request: Request) -> Response | None:
    if "Transfer-Encoding" in request.headers:
        return refusal(request, 411, "a request must give its Content-Length")
    if int(request.headers.get("Content-Length", 0)) > LARGEST_BODY:
        return refusal(request, 413, f"a request holds at most {LARGEST_BODY:,} bytes")
    if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
        return refusal(request, 400, "the address holds a zero byte")
    if request.method not in _READING and access.is_cross_site(request):
        return refusal(request, 403, "the request came from another site")
    return None


async def _unauthorised(request: Request) -> Response | None:
    path = request.scope["path"]
    if path in _PUBLIC:
        return None
    try:
        caller = await run_in_threadpool(access.identify, request)
    except StoreError:
        return refusal(request, 503, "the store can't be read; the service's log says why")
    if not caller or not (caller.session or _is_for_programs(request)):
        if _is_for_programs(request):
            return refusal(request, 401, "sign in, or send a token as `Authorization: Bearer TOKEN`")
        wanted = f"{path}?{request.url.query}".removesuffix("?")
        query = "" if wanted == "/" else f"?{urlencode({'next': wanted})}"
        return RedirectResponse(f"/login{query}", 303)
    if caller.session and request.method not in _READING and not access.has_csrf_token(request, caller):
        return refusal(request, 403, "the page is out of date; reload it")
    request.state.caller = caller
    return None


def _is_for_programs(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/api/") or request.scope["path"] == "/metrics")
