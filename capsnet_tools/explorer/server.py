"""Serve the page, and compute its tensors in a Session. No request names a path to read."""

import mimetypes
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path

import flask
import numpy as np
from werkzeug.exceptions import HTTPException

from capsnet_support.arrays import Array
from capsnet_support.messages import CapsNetError
from capsnet_tools.explorer.description import describe
from capsnet_tools.explorer.images import as_text, own_examples, read_picture
from capsnet_tools.explorer.model import Explored
from capsnet_tools.explorer.stages import Stage
from capsnet_tools.explorer.tensor_records import Json
from capsnet_tools.files import shown_as

UPLOAD_MEGABYTES = 20
LOCAL_NAMES = ["127.0.0.1", "localhost"]
HEADERS = {  # index.html has the rest of the policy, since a static host sends none
    "Content-Security-Policy": "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Followed:
    """A checkpoint that is opened again whenever it changes on the disk."""

    def __init__(self, model: Explored, picture: Path | None) -> None:
        self.picture = picture
        self.adopt(model)

    def adopt(self, model: Explored) -> None:
        description = describe(model, own_examples(model.network.run), self.picture)
        self.model = model
        self.description = description | {"backend": "session", "uploadMegabytes": UPLOAD_MEGABYTES}

    def follow(self) -> None:
        old = self.model
        if old.version_on_disk() != old.version:
            self.adopt(Explored(old.checkpoint, old.network.parts))
            old.network.session.close()

    def asked_model(self) -> Explored:
        if flask.request.args["version"] != self.model.version:
            flask.abort(409)  # another tab has seen the change first
        return self.model


def inputs_of(stage: Stage, body: bytes) -> dict[str, Array]:
    """The page sends them end to end as float32, in the order of the stage's inputs."""
    inputs, start = stage.blank_inputs(), 0
    if len(body) != 4 * sum(each.size for each in inputs.values()):
        flask.abort(400)
    for each in inputs.values():
        each[...] = np.frombuffer(body, "<f4", each.size, start).reshape(each.shape)
        start += 4 * each.size
    return inputs


def as_response(values: dict[str, Array], names: Iterable[str]) -> flask.Response:
    """End to end, as float32."""
    found = [values[name] if name in values else flask.abort(404) for name in names]
    body = b"".join(each.astype("<f4", copy=False).tobytes() for each in found)
    return flask.Response(body, mimetype="application/octet-stream")


def create_app(model: Explored, picture: Path | None = None) -> flask.Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    app = flask.Flask(__name__, static_url_path="")
    app.config.update(MAX_CONTENT_LENGTH=UPLOAD_MEGABYTES * 10**6)
    app.json.sort_keys = False  # type: ignore[attr-defined]  # a stage's inputs are in order
    followed, one_at_a_time = Followed(model, picture), threading.Lock()

    @app.before_request
    def refuse_other_sites() -> None:
        if flask.request.host.partition(":")[0] not in LOCAL_NAMES:
            flask.abort(400)
        own = f"http://{flask.request.host}"
        if flask.request.headers.get("Origin", own) != own:
            flask.abort(403)

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(CapsNetError)
    def as_message(error: CapsNetError) -> tuple[Json, int]:
        return {"error": str(error)}, 400

    @app.errorhandler(HTTPException)  # Flask first logs a fault of ours, and makes it a 500
    def as_status(error: HTTPException) -> tuple[Json, int]:
        texts = {
            413: f"The file is over the limit of {UPLOAD_MEGABYTES} MB",
            500: "The server has failed; its terminal says why",
        }
        return {"error": texts.get(error.code or 0, error.name)}, error.code or 400

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    @app.get("/network.json")
    def network() -> Json:
        return followed.description

    @app.get("/api/version")
    def version() -> Json:
        with one_at_a_time:
            followed.follow()
            return {"version": followed.model.version}

    @app.get("/api/weights")
    def weights() -> flask.Response:
        return as_response(followed.asked_model().weights, [flask.request.args["name"]])

    @app.post("/api/stages/<name>")
    def run_stage(name: str) -> flask.Response:
        with one_at_a_time:
            model = followed.asked_model()
            stage = model.stages.get(name) or flask.abort(404)
            values = model.run(name, inputs_of(stage, flask.request.get_data()))
        return as_response(values, flask.request.args.getlist("name"))

    @app.post("/api/picture")
    def upload() -> Json:
        with tempfile.TemporaryDirectory() as scratch, one_at_a_time:
            path = Path(scratch, "upload")
            path.write_bytes(flask.request.get_data())
            with shown_as(str(path), "The file"):
                return {"pixels": as_text(read_picture(path, followed.model.network.run))}

    return app
