"""Uploads in memory."""

import hashlib
import mimetypes
from typing import Any
from uuid import uuid4

import httpx

from secondkey import protocol
from secondkey.testing.records import Problem


class Files:
    """Unlike the server, it takes the media type from the name."""

    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}
        self._about: dict[str, dict[str, Any]] = {}

    def handle(self, request: protocol.Request[Any]) -> httpx.Response:
        if request.method == "POST":
            return httpx.Response(201, json=self._add(request.query["name"], request.body))
        content = self.contents.get(request.path.rpartition("/")[2])
        if content is None:
            raise Problem(404, "not_found", "There is no such attachment, or you may not see it.")
        return httpx.Response(200, content=content, headers={"Content-Disposition": "attachment"})

    def described(self, ids: list[str]) -> list[dict[str, Any]]:
        if set(ids) - self._about.keys():
            raise Problem(400, "unknown_attachment", "This agent has no such upload.")
        return [self._about[each] for each in dict.fromkeys(ids)]

    def _add(self, name: str, content: bytes) -> dict[str, Any]:
        id = str(uuid4())
        self.contents[id] = content
        self._about[id] = {
            "id": id,
            "name": name,
            "media_type": mimetypes.guess_type(name)[0] or "application/octet-stream",
            "size": len(content),
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        return self._about[id]
