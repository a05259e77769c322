"""The review page's addresses. All lie under a secret, and none takes a file's name."""

import hmac
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flask import Blueprint, Flask, Response, abort, request, send_from_directory

from stavos.errors import AlreadyExistsError, InputError, NotFoundError, StavosError
from stavos.outlines.reading import CHAMBERS
from stavos.reports import pages
from stavos.reports.view import FLAG_SENTENCES, View, trace_charts, view_in
from stavos.review.deciding import Request, decide
from stavos.review.outlines import stored_polygons
from stavos.review.raw import Recordings
from stavos.review.refreshing import Refresher
from stavos.review.results import Results
from stavos.storage.decisions import by_source, read_log, review_lock

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
        "frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_SHARED, _OWN = ("page.css", "viewer.js"), ("review.css", "sheet.js", "heart.js", "editor.js")
MAX_REQUEST_BYTES = 1_000_000


def review_app(
    results: Results,
    recordings: Recordings,
    refresher: Refresher,
    token: str,
    hosts: Collection[str],
) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES
    app.register_blueprint(_addresses(results, recordings, refresher), url_prefix=f"/{token}")

    @app.before_request
    def guard() -> None:
        """Another site may reach this port through the reviewer's own browser."""
        host, origin = request.host, request.headers.get("Origin")
        if urlsplit(f"//{host}").hostname not in hosts or origin not in (None, f"http://{host}"):
            abort(403)
        if not hmac.compare_digest(request.path[1:].partition("/")[0].encode(), token.encode()):
            abort(403, "Open the link that `stavos review` printed.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(StavosError)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> tuple[dict[str, str], int]:
        codes = (NotFoundError, 404), (AlreadyExistsError, 409), (InputError, 400), (Exception, 503)
        return {"error": str(error)}, next(code for kind, code in codes if isinstance(error, kind))

    return app


def _addresses(results: Results, recordings: Recordings, refresher: Refresher) -> Blueprint:
    routes = Blueprint("review", __name__)

    def view_of(index: int, heart: int) -> View:
        with review_lock(results.out):
            view = view_in(results.read(results.entry(index), "report.html", heart))
        if view is None:
            raise NotFoundError(
                "An earlier release made this result; analyse it again to see it here."
            )
        return view

    def cards(indexes: Collection[int]) -> list[dict[str, Any]]:
        with review_lock(results.out):
            log = by_source(read_log(results.out))
            return [
                one
                for index in indexes
                for one in results.cards(index, log.get(results.entry(index).source, []))
            ]

    @routes.get("/")
    def page() -> bytes:
        return pages.report("review.html", name=results.name, out=str(results.out)).content

    @routes.get(f"/<any({', '.join(map(repr, _SHARED + _OWN))}):name>")
    def asset(name: str) -> Response:
        return send_from_directory(
            pages.TEMPLATES if name in _SHARED else Path(__file__).parent / "page", name
        )

    @routes.get("/hearts")
    def hearts() -> dict[str, Any]:
        return {"cards": cards(range(len(results.entries))), "sentences": FLAG_SENTENCES}

    @routes.get("/status")
    def status() -> dict[str, Any]:
        count = len(read_log(results.out))
        return {"decisions": count, "refreshing": refresher.busy, "error": refresher.error}

    @routes.get("/<int:index>/<int:heart>/glance")
    def glance(index: int, heart: int) -> View:
        """Enough to show a heart at once, with no recording."""
        view = view_of(index, heart)
        return view | {"charts": "".join(trace_charts(view))}

    @routes.get("/<int:index>/<int:heart>/whole")
    def whole(index: int, heart: int) -> dict[str, Any]:
        entry, outlines = results.entry(index), dict[int, dict[str, Any]]()
        recordings.open(entry)
        for chamber in CHAMBERS:
            with suppress(NotFoundError):
                for frame, points in enumerate(stored_polygons(results, entry, heart, chamber)):
                    outlines.setdefault(frame, {})[chamber] = points.tolist()
        try:
            recordings.stages_for(entry)
        except InputError as error:
            return {"outlines": outlines, "why_not": str(error)}
        return {"outlines": outlines, "why_not": ""}

    @routes.get("/<int:index>/<int:heart>/mmode.png")
    def mmode(index: int, heart: int) -> Response:
        return Response(
            results.read(results.entry(index), "mmode.png", heart), mimetype="image/png"
        )

    @routes.get("/<int:index>/frames/<int:frame>.jpg")
    def picture(index: int, frame: int) -> Response:
        opened = recordings.open(results.entry(index))
        if frame >= len(opened.footage):
            raise NotFoundError("there is no such frame")
        headers = {"Cache-Control": "private, max-age=3600"}
        return Response(opened.jpeg(frame), headers=headers, mimetype="image/jpeg")

    @routes.post("/decide")
    def decided() -> dict[str, Any]:
        asked = Request.of(request.get_json())
        heart = decide(results, recordings, asked)
        refresher.ask()
        return {"heart": heart, "cards": cards([asked.recording])}

    return routes
