import json
from collections.abc import Iterator
from typing import Any, TypedDict


class Event(TypedDict):
    seq: int
    type: str
    run_id: str | None
    at: str
    data: dict[str, Any]


class Reader:
    """Turns the bytes of one connection after another into events, each once."""

    def __init__(self, after: int) -> None:
        self._cursor = after
        self._rest = bytearray()
        self._data: list[bytes] = []

    def restart(self) -> dict[str, str]:
        """Drops what a broken connection left half said, and gives the next one's headers."""
        self._rest, self._data = bytearray(), []
        return {"accept": "text/event-stream", "last-event-id": str(self._cursor)}

    def feed(self, chunk: bytes) -> Iterator[Event]:
        # Not httpx's iter_lines, which also breaks at U+2028 and U+0085 inside a JSON string.
        self._rest += chunk
        if b"\n" not in chunk:
            return
        *lines, self._rest = self._rest.split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(bytes(line[5:]))
            elif not line.strip(b"\r") and self._data:
                event: Event = json.loads(b"\n".join(self._data))
                self._data = []
                if event["seq"] > self._cursor:
                    self._cursor = event["seq"]
                    yield event
