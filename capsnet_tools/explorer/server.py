"""The page's server. It answers only its own page, and reads no path that a request names."""

import mimetypes
import tempfile
import threading
from pathlib import Path

import flask
from werkzeug.exceptions import HTTPException

from capsnet_support.arrays import Array
from capsnet_support.checkpoint.read import checkpoint_step
from capsnet_support.errors import CapsNetError
from capsnet_support.messages import shown_as
from capsnet_tools.explorer.arithmetic import explain
from capsnet_tools.explorer.inputs import encoded_bytes, from_upload, image_for
from capsnet_tools.explorer.model import Explored
from capsnet_tools.explorer.views import VIEWS, Json, description, numbers, picture

UPLOAD_MEGABYTES = 20
LOCAL_NAMES = ["127.0.0.1", "localhost"]
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def create_app(model: Explored, first_picture: Array | None = None) -> flask.Flask:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    app = flask.Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=UPLOAD_MEGABYTES * 10**6, TRUSTED_HOSTS=LOCAL_NAMES)
    one_at_a_time = threading.Lock()  # the model holds one image's values

    @app.before_request
    def refuse_other_sites() -> None:
        own = f"http://{flask.request.host}"  # reading the host refuses a foreign one
        if flask.request.headers.get("Origin", own) != own:
            flask.abort(403)

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(Exception)
    def as_message(error: Exception) -> tuple[Json, int]:
        if isinstance(error, HTTPException):
            too_large = f"The file is over the limit of {UPLOAD_MEGABYTES} MB"
            return {"error": too_large if error.code == 413 else error.name}, error.code or 400
        if isinstance(error, CapsNetError):
            return {"error": str(error)}, 400
        return {"error": f"The request was not understood ({type(error).__name__})"}, 400

    def show_asked_image() -> Json:
        asked: Json = flask.request.get_json()
        label = asked.get("label")
        label = None if label is None else int(label) % len(model.run.class_names)
        model.show(image_for(asked["input"], model.run, model.examples), label)
        return asked

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    @app.get("/api/network")
    def network() -> Json:
        first = None if first_picture is None else encoded_bytes(first_picture)
        with one_at_a_time:
            return description(model) | {"picture": first, "uploadMegabytes": UPLOAD_MEGABYTES}

    @app.get("/api/weights")
    def weights() -> Json:
        with one_at_a_time:
            model.follow_training()
            return {"step": checkpoint_step(model.prefix.name)}

    @app.post("/api/view")
    def view() -> Json:
        with one_at_a_time:
            asked = show_asked_image()
            return {
                "image": picture(model["X"][0]),
                "lengths": numbers(model["y_proba"].ravel()),
                "answer": int(model["y_pred"][0]),
                "label": int(model["y"][0]),
                "view": VIEWS[asked["view"]](model, asked),
            }

    @app.post("/api/arithmetic")
    def arithmetic() -> Json:
        with one_at_a_time:
            asked = show_asked_image()
            if asked["tensor"] not in model.names:
                flask.abort(404)
            return explain(model, asked["tensor"], tuple(map(int, asked["index"])))

    @app.post("/api/picture")
    def upload() -> Json:
        with tempfile.TemporaryDirectory() as scratch, one_at_a_time:
            path = Path(scratch, "upload")
            path.write_bytes(flask.request.get_data())
            with shown_as(str(path), "The file"):
                return {"pixels": encoded_bytes(from_upload(path, model.run))}

    return app
