"""A registry that can be read. Like quay.io, it wants a bearer token, and sends pulls of blobs to another host."""

import base64
import json
import secrets
from typing import Any
from urllib.parse import urlsplit

from .release import LOGIN, Image
from .wire import Reply

STORAGE = "storage."
REPOSITORY = "openshift/release"
TOKEN = secrets.token_hex()
IMAGES: dict[str, Image] = {}  # By host.
PULLS: dict[str, list[str]] = {}  # By host, the parts that were served.


def publish(damaged: bool = False, **image: Any) -> dict[str, Any]:
    """Serve an image at a new host. A damaged one has another last layer than its manifest names."""
    host, built = f"registry-{secrets.token_hex(4)}.example", Image(**image)
    if damaged:
        base, last = (f"blobs/{built.layers[index]['digest']}" for index in (0, -1))
        built.parts[last] = built.parts[base]
    IMAGES[host], PULLS[host] = built, []
    layers = [layer["digest"] for layer in built.layers]
    return {"host": host, "image": f"{host}/{REPOSITORY}@{built.digest}", "layers": layers}


def serves(host: str) -> bool:
    return host.removeprefix(STORAGE) in IMAGES


def answer(host: str, target: str, authorization: str) -> Reply:
    path = urlsplit(target).path
    if host.startswith(STORAGE):
        # A signed URL takes no second credential.
        return Reply(400) if authorization else _part(host.removeprefix(STORAGE), path.lstrip("/"))
    if path == "/auth":
        is_known = authorization == f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
        return Reply(200, json.dumps({"token": TOKEN}).encode()) if is_known else _error(401, "UNAUTHORIZED")
    if authorization != f"Bearer {TOKEN}":
        reply = _error(401, "UNAUTHORIZED")
        reply.headers["www-authenticate"] = f'Bearer realm="https://{host}/auth",service="{host}"'
        return reply
    name = path.removeprefix(f"/v2/{REPOSITORY}/")
    if name.startswith("blobs/"):
        return Reply(302, b"", {"location": f"https://{STORAGE}{host}/{name}"})
    return _part(host, name)


def _part(host: str, name: str) -> Reply:
    if name not in IMAGES[host].parts:
        return _error(404, "MANIFEST_UNKNOWN")
    PULLS[host].append(name)
    media_type, content = IMAGES[host].parts[name]
    return Reply(200, content, {"content-type": media_type})


def _error(status: int, code: str) -> Reply:
    return Reply(status, json.dumps({"errors": [{"code": code}]}).encode(), {"content-type": "application/json"})
