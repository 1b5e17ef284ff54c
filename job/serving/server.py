"""The calculator's web server. It answers this machine only, and keeps and logs nothing that it is sent."""

import asyncio
import json
import logging
import re
import socket
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import asdict

from aiohttp import web

from hct.errors import InputError
from job.predicting import Model
from job.serving.answering import PAGES, Calculator, Reply
from job.serving.following import Served

HOST = "127.0.0.1"
MAX_BYTES = 2 * 2**20  # of a request
_LOCAL_HOSTS = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # on any port, since a tunnel has its own
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'; form-action 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
Responder = Callable[[Calculator, bytes], web.Response]

log = logging.getLogger(__name__)


def serve_run(url: str, load: Callable[[str], Model], port: int, ready: Callable[[str], None]) -> None:
    """Until a signal ends it."""
    try:
        listening = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    with listening, ThreadPoolExecutor(1) as worker:  # the models take one request at a time
        application = _application(Served(url, load), worker)
        logging.getLogger("aiohttp").setLevel(logging.CRITICAL)  # its errors quote what was sent
        ready(f"http://{HOST}:{listening.getsockname()[1]}/")
        web.run_app(application, sock=listening, access_log=None, print=None, shutdown_timeout=1)


def _application(served: Served, worker: ThreadPoolExecutor) -> web.Application:
    def respond(responder: Responder, body: bytes) -> web.Response:
        try:
            calculator = served.calculator()
        except Exception as error:
            log.error("The latest run cannot be opened. %s", error)
            return _refusal(503, "The current model cannot be opened. Try again, or tell whoever runs the calculator.")
        return responder(calculator, body)

    def handler(responder: Responder) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            return await asyncio.wrap_future(
                worker.submit(copy_context().run, respond, responder, await request.read())
            )

        return handle

    application = web.Application(middlewares=[_guard], client_max_size=MAX_BYTES)
    application.add_routes(
        [
            web.get("/", handler(_page)),
            web.get("/calculator.js", handler(_script)),
            web.post("/answer", handler(_for_the_page(Calculator.answer))),
            web.post("/drivers", handler(_for_the_page(Calculator.drivers))),
            web.post("/predict", handler(_predict)),
        ]
    )
    return application


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Another site's page can make the browser call this port, under its own name or from its own origin."""
    origin = request.headers.get("Origin")
    host = request.headers.get("Host", "").lower()
    if not _LOCAL_HOSTS.fullmatch(host) or origin not in (None, f"http://{host}"):
        return _refusal(403, "The calculator answers only its own page, and programs on this machine.")
    if (request.content_length or 0) > MAX_BYTES:
        return _refusal(413, f"A request may hold {MAX_BYTES // 2**20} MiB. Use `hct-job predict` for a large table.")
    try:
        response = await handler(request)
    except web.HTTPException as error:
        return _refusal(error.status, f"{error.reason}. The calculator has GET / and POST /predict.")
    except InputError as error:
        return _refusal(400, str(error))
    except Exception as error:  # its message could quote a patient's value
        log.error("A request failed with %s.", type(error).__name__)
        return _refusal(500, "The model could not answer.")
    response.headers.update(_HEADERS)
    return response


def _page(calculator: Calculator, _: bytes) -> web.Response:
    return web.Response(text=calculator.page(), content_type="text/html")


def _script(*_: object) -> web.Response:
    return web.Response(text=PAGES.get_template("calculator.js").render(), content_type="text/javascript")


def _predict(calculator: Calculator, body: bytes) -> web.Response:
    return web.json_response({"run": calculator.about.run_id, "predictions": calculator.predictions(_json(body))})


def _for_the_page(answer: Callable[[Calculator, Mapping[str, str]], Reply]) -> Responder:
    def respond(calculator: Calculator, body: bytes) -> web.Response:
        entered = _json(body)
        if not (isinstance(entered, dict) and all(isinstance(value, str) for value in entered.values())):
            raise InputError("Send the form's fields as text.")
        if entered.get("edition") != calculator.about.edition:  # its fields are another model's
            return _refusal(409, "The model has changed since this page was opened. Reload the page.")
        return web.json_response(asdict(answer(calculator, entered)))

    return respond


def _json(body: bytes) -> object:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise InputError("The request is not JSON.") from None


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response({"error": message}, status=status, headers=_HEADERS)
