"""The calculator's web server. It answers this machine only, and keeps and logs nothing that it is sent."""

import asyncio
import json
import logging
import socket
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from aiohttp import web

from hct.errors import InputError
from job.predicting import Model
from job.serving.answering import PAGES, Calculator

HOST = "127.0.0.1"
MAX_BYTES = 2 * 2**20  # of a request
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'; form-action 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

log = logging.getLogger(__name__)


def serve_model(model: Model, port: int, ready: Callable[[str], None]) -> None:
    """Until a signal ends it."""
    try:
        listening = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    with listening, ThreadPoolExecutor(1) as worker:  # the models take one request at a time
        port = listening.getsockname()[1]
        application = _application(Calculator(model), port, worker)
        logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # its errors quote what was sent
        ready(f"http://{HOST}:{port}/")
        web.run_app(application, sock=listening, access_log=None, print=None, shutdown_timeout=1)


def _application(calculator: Calculator, port: int, worker: ThreadPoolExecutor) -> web.Application:
    hosts = {f"{name}{suffix}" for name in (HOST, "localhost") for suffix in (f":{port}", *[""] * (port == 80))}

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        """Another site's page can make the browser call this port, under its own name or from its own origin."""
        origin, host = request.headers.get("Origin"), request.headers.get("Host", "").lower()
        if host not in hosts or origin not in (None, f"http://{host}"):
            return _refusal(403, "The calculator answers only its own page, and programs on this machine.")
        if (request.content_length or 0) > MAX_BYTES:
            return _refusal(
                413, f"A request may hold {MAX_BYTES // 2**20} MiB. Use `hct-job predict` for a large table."
            )
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    def posted(answer: Callable[[Any], object]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            try:
                sent = json.loads(await request.read())
            except (ValueError, RecursionError):
                return _refusal(400, "The request is not JSON.")
            try:
                return web.json_response(await asyncio.wrap_future(worker.submit(copy_context().run, answer, sent)))
            except InputError as error:
                return _refusal(400, str(error))
            except Exception as error:  # its message could quote a patient's value
                log.error("A request failed with %s.", type(error).__name__)
                return _refusal(500, "The model could not answer.")

        return handle

    def constant(text: str, content_type: str) -> Handler:
        async def handle(_: web.Request) -> web.Response:
            return web.Response(text=text, content_type=content_type)

        return handle

    def for_the_page(entered: object) -> object:
        if not (isinstance(entered, dict) and all(isinstance(value, str) for value in entered.values())):
            raise InputError("Send the form's fields as text.")
        return calculator.answer(entered)

    application = web.Application(middlewares=[guard], client_max_size=MAX_BYTES)
    application.add_routes(
        [
            web.get("/", constant(calculator.page(), "text/html")),
            web.get("/calculator.js", constant(PAGES.get_template("calculator.js").render(), "text/javascript")),
            web.post("/answer", posted(for_the_page)),
            web.post("/predict", posted(lambda sent: {"predictions": calculator.predictions(sent)})),
        ]
    )
    return application


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status)
