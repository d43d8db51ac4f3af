"""Draw a digit in the browser, and watch every tensor of the network."""

import argparse
import logging
import os
import threading
import webbrowser
from pathlib import Path

from capsnet_support.attaching.parts import load_parts
from capsnet_support.checkpoint.read import shipped_network
from capsnet_support.cli import add_parts_flag
from capsnet_support.extras import require
from capsnet_support.messages import CapsNetError, say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("picture", nargs="?", type=Path, help="a picture to begin with")
    add("--checkpoint", help="a run's folder (the shipped network with the article's layers)")
    add("--port", type=port, default=0, metavar="N", help="on 127.0.0.1 (any free one)")
    add("--no-browser", action="store_true", help="only print the address")
    add("--publish", type=Path, metavar="FOLDER", help="write the page as a static site instead")
    add(
        "--own-examples",
        action="store_true",
        help="publish some of the run's validation images, as the page's examples",
    )
    add_parts_flag(parser)


def port(text: str) -> int:
    if not 0 <= int(text) < 2**16:
        raise argparse.ArgumentTypeError("must be from 0 to 65535")
    return int(text)


def serve(checkpoint: str | Path, options: argparse.Namespace) -> None:
    if options.own_examples:
        raise CapsNetError("--own-examples would do nothing here, since it needs --publish")
    require("explore")
    import waitress

    from capsnet_tools.explorer.model import Explored
    from capsnet_tools.explorer.server import UPLOAD_MEGABYTES, create_app

    app = create_app(Explored(checkpoint, load_parts(options.parts)), options.picture)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # requests do wait their turn
    try:
        server = waitress.create_server(
            app,
            host="127.0.0.1",
            port=options.port,
            max_request_body_size=2 * UPLOAD_MEGABYTES * 10**6,
        )
    except OSError as error:
        raise CapsNetError(
            f"cannot listen on port {options.port} ({error.strerror}); choose another --port"
        ) from error
    address = f"http://127.0.0.1:{server.effective_port}/"
    say(f"Exploring at {address} until you press Ctrl-C")
    if not options.no_browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    server.run()


def write_site(checkpoint: str | Path, options: argparse.Namespace) -> None:
    folder = options.publish
    if options.port:
        raise CapsNetError("--port would do nothing here, since --publish starts no server")
    if os.path.lexists(folder):
        raise CapsNetError(f"{folder} exists; remove it, or give --publish another folder")
    require("publish")
    from capsnet_tools.explorer.description import describe
    from capsnet_tools.explorer.images import own_examples
    from capsnet_tools.explorer.model import Explored
    from capsnet_tools.explorer.publish import find_npm, publish

    find_npm()  # before the slow steps
    model = Explored(checkpoint, load_parts(options.parts))
    run = model.network.run
    examples = own_examples(run) if options.own_examples else None
    if options.own_examples and not examples:
        raise CapsNetError(f"--own-examples needs the run's data, and cannot read {run.data}")
    publish(model, describe(model, examples, options.picture), folder)
    megabytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
    say(f"Wrote {folder}, of {megabytes:.0f} MB. Any file server can serve it as it is")


def run(options: argparse.Namespace) -> None:
    checkpoint = options.checkpoint or shipped_network(Path("pretrained"))
    if options.publish:
        write_site(checkpoint, options)
    else:
        serve(checkpoint, options)
