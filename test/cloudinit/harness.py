"""Reads user data as a booting machine would, with cloud-init's own code, and runs none of it.

Takes a JSON request on stdin and answers on stdout; see cloudinit.go.
"""

import base64
import contextlib
import io
import json
import sys
import tempfile


def refuse_network(event, _args):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        raise PermissionError("this harness only reads files")


sys.addaudithook(refuse_network)

from cloudinit import handlers, helpers, safeyaml, sources, stages, user_data, util
from cloudinit.cmd import main as cli
from cloudinit.handlers.jinja_template import render_jinja_payload


def no_datasource(*_args, **_kwargs):
    raise sources.DataSourceNotFoundException("this harness only reads files")


# Newer releases of `cloud-init schema` ask for the host's datasource, and go on without one.
stages.Init.fetch = no_datasource
sources.find_source = no_datasource


def schema_error(rendered):
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write(rendered)
        file.flush()
        output = io.StringIO()
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            try:
                status = cli.main(["cloud-init", "schema", "--config-file", file.name])
            except SystemExit as stop:
                status = stop.code
    return f"exit status {status}: {output.getvalue()}" if status else ""


def read(document, request):
    try:
        rendered = render_jinja_payload(document, "user-data", request["instanceData"])
        config = safeyaml.load(rendered)
        return {
            "config": config,
            "script": util.shellify(config["runcmd"]),
            "schemaError": schema_error(rendered) if request["validate"] else "",
        }
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def split(text):
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        data = text.encode()
    parts = []

    def note(_state, filename, payload, headers):
        parts.append({"type": headers["Content-Type"], "filename": filename, "content": payload})

    handlers.walk(user_data.UserDataProcessor(helpers.Paths({})).process(data), note, None)
    return parts


request = json.load(sys.stdin)
if "split" in request:
    json.dump([split(text) for text in request["split"]], sys.stdout)
else:
    json.dump([read(document, request) for document in request["documents"]], sys.stdout)
