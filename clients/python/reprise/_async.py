import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, Self, Unpack, cast

import httpx

from . import types
from ._api import AsyncApi
from ._claims import RETRY_S, Claim
from ._errors import Backoff, RepriseError, refusal
from ._requests import body_of, headers_for, keyed, path, result_of, settings
from ._stream import Event, Reader
from ._tools import Handler, Handlers, Json, Tool, answer_of, failure_of, is_open
from ._transcript import Transcript
from ._values import settled


class AsyncReprise:
    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        patience_s: float = 60,
        silence_s: float = 45,
        claim_s: float = 30,
    ) -> None:
        self._settings = settings(url, key)
        self._http = httpx.AsyncClient(**self._settings)
        self._patience_s, self._silence_s, self._claim_s = patience_s, silence_s, claim_s
        self.api = AsyncApi(self)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def create_session(
        self,
        *,
        tools: Sequence[Tool] = (),
        approve: Handler | None = None,
        ask: Handler | None = None,
        **fields: Unpack[types.CreateSession],
    ) -> "AsyncSession":
        handlers = Handlers(tools, approve, ask)
        created = await self.request("POST", "/sessions", handlers.declared_in(dict(fields)))
        return AsyncSession(self, created["id"], handlers)

    def session(
        self, id: str, *, tools: Sequence[Tool] = (), approve: Handler | None = None, ask: Handler | None = None
    ) -> "AsyncSession":
        return AsyncSession(self, id, Handlers(tools, approve, ask))

    async def request(
        self,
        method: str,
        route: str,
        body: object = None,
        *,
        headers: dict[str, str] | None = None,
        **query: Any,
    ) -> Any:
        """Any route after /v1, with retries. It gives JSON as values, and anything else as bytes."""
        sent: Json = {**body_of(body), "headers": headers_for(method, headers or {})}
        route, query = route.replace("#", "%23"), {name: value for name, value in query.items() if value is not None}
        backoff = Backoff(self._http.base_url, self._patience_s)
        while True:
            try:
                response = await self._http.request(method, route, params=query or None, **sent)
                return result_of(response, backoff.failures > 0)
            except (httpx.TransportError, RepriseError) as error:
                await asyncio.sleep(backoff.pause_after(error))

    async def list(self, route: str, **query: Any) -> AsyncIterator[Json]:
        """Every item of a list. A page is fetched when it is reached."""
        while True:
            page = await self.request("GET", route, **query)
            for item in page["data"]:
                yield item
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]

    async def follow(
        self, route: str, after: int = 0, start: Json | None = None, idempotency_key: str | None = None
    ) -> AsyncIterator[Event]:
        """A route's events, each once and in order, over as many connections as it takes.

        With `start`, the route is a session's runs: that body is posted to it, and the events are those of its run.
        """
        reader, backoff = Reader(after), Backoff(self._http.base_url, self._patience_s)
        key = keyed(idempotency_key)
        while True:
            sent = reader.restart()
            if start:
                sent = {"headers": {**sent["headers"], **key}, "json": {**start, "stream": True}}
            try:
                async with self._http.stream(
                    "POST" if start else "GET", route, timeout=self._silence_s, **sent
                ) as stream:
                    if stream.status_code == 204:
                        return
                    if not stream.is_success:
                        await stream.aread()
                        raise refusal(stream)
                    async for chunk in stream.aiter_bytes():
                        backoff.failures = 0
                        for event in reader.feed(chunk):
                            if start:
                                start, route = None, f"{route}/{event['run_id']}/events"
                            yield event
                raise httpx.ReadError("the stream ended early")
            except (httpx.TransportError, RepriseError) as error:
                await asyncio.sleep(backoff.pause_after(error))


class AsyncSession:
    def __init__(self, client: AsyncReprise, id: str, handlers: Handlers) -> None:
        self.client, self.id, self.route, self._handlers = client, id, path("sessions", id), handlers

    async def run(
        self, input: str | Sequence[Mapping[str, Any]], *, idempotency_key: str | None = None, **options: Any
    ) -> "AsyncRun":
        """For a day, the same `idempotency_key` and input give the run that they first started."""
        body = {**options, "input": input}
        started = await self.client.request("POST", f"{self.route}/runs", body, headers=keyed(idempotency_key))
        return self.attach(started["id"])

    async def stream(
        self, input: str | Sequence[Mapping[str, Any]], *, idempotency_key: str | None = None, **options: Any
    ) -> AsyncIterator[Event]:
        """Starts a run and reads it as `run` would, on one request, so that its first text comes sooner."""
        run, start = None, {**options, "input": input}
        async for event in self.client.follow(f"{self.route}/runs", start=start, idempotency_key=idempotency_key):
            yield event
            if event["type"] == "agent_end":
                return
            if event["type"] == "action_required":
                run = run or self.attach(str(event["run_id"]))
                await run._answer(event["data"])

    def attach(self, run_id: str) -> "AsyncRun":
        """A run that was started earlier, or elsewhere."""
        return AsyncRun(self, run_id, self._handlers)

    async def get(self) -> types.Session:
        return await self.client.api.get_session(self.id)

    async def update(self, **fields: Unpack[types.UpdateSession]) -> types.Session:
        return await self.client.api.update_session(self.id, fields)

    async def delete(self) -> None:
        await self.client.api.delete_session(self.id)

    async def fork(self, **fields: Unpack[types.ForkSession]) -> "AsyncSession":
        forked = await self.client.api.fork_session(self.id, fields)
        return AsyncSession(self.client, forked["id"], self._handlers)

    async def rewind(self, to: int) -> types.Session:
        return await self.client.api.rewind_session(self.id, {"to": to})

    async def token(self, **fields: Unpack[types.CreateToken]) -> types.Token:
        return await self.client.api.create_token(self.id, fields)

    async def answer(self, call_id: str, **answer: Unpack[types.AnswerAction]) -> None:
        await self.client.api.answer_action(self.id, call_id, answer)

    def follow(self, after: int = 0) -> AsyncIterator[Event]:
        """All of the session's events, and then new ones as they come. It answers no calls."""
        return self.client.follow(f"{self.route}/events", after)

    def events(self, after: int | None = None, deltas: bool | None = None) -> AsyncIterator[Event]:
        """The events so far."""
        events = self.client.api.list_session_events(self.id, after=after, deltas=deltas, limit=1000)
        return cast("AsyncIterator[Event]", events)

    async def transcript(self) -> Transcript:
        """The conversation so far. To keep it current, `add` what `follow(transcript.seq)` gives."""
        return Transcript([event async for event in self.events()])

    def runs(self) -> AsyncIterator[types.Run]:
        return self.client.api.list_session_runs(self.id)

    def messages(self) -> AsyncIterator[types.Message]:
        return self.client.api.list_session_messages(self.id)

    def files(self, prefix: str | None = None, at: int | None = None) -> AsyncIterator[types.File]:
        return self.client.api.list_session_files(self.id, prefix=prefix, at=at)

    async def read_file(self, path: str, at: int | None = None) -> bytes:
        return await self.client.api.get_file(self.id, path, at=at)

    async def write_file(self, path: str, content: bytes | str) -> None:
        await self.client.api.put_file(self.id, path, content)

    async def upload(self, name: str, content: bytes | str) -> Json:
        """Stores a file of up to 100 MiB, also during a run. It gives the block that puts it into an input."""
        stored = await self.client.api.create_upload(self.id, content, name=name)
        return {"type": "file", "upload": stored["id"]}

    async def zip(self, path: str | None = None, at: int | None = None, ignored: bool | None = None) -> bytes:
        """A folder as a zip archive, without what git would ignore."""
        return await self.client.api.get_session_zip(self.id, path=path, at=at, ignored=ignored)

    async def preview(self, **fields: Unpack[types.CreatePreview]) -> types.NewPreview:
        """Makes a URL that shows a service or a folder. Whoever has the URL can open it."""
        return await self.client.api.create_preview(self.id, fields)

    async def diff(self, run: str | None = None, **query: Any) -> bytes:
        """A patch for `git apply`. It is bytes, since the files in it need not be UTF-8."""
        return await self.client.api.get_session_diff(self.id, run=run, **query)


class AsyncRun:
    """While a run is being read, its client tools, approvals and questions are answered, one at a time."""

    def __init__(self, session: AsyncSession, id: str, handlers: Handlers) -> None:
        self.session, self.id, self.route, self._handlers = session, id, session.route + path("runs", id), handlers

    def __aiter__(self) -> AsyncIterator[Event]:
        return self.events()

    async def events(self, after: int = 0) -> AsyncIterator[Event]:
        for call in (await self.get())["pending"] if after else ():
            await self._answer(dict(call))
        async for event in self.session.client.follow(f"{self.route}/events", after):
            yield event
            if event["type"] == "agent_end":
                return
            if event["type"] == "action_required":
                await self._answer(event["data"])

    async def result(self) -> types.Run:
        """Reads to the end, and gives the run as it ended, which may be as "failed"."""
        async for _ in self:
            pass
        return await self.get()

    async def get(self) -> types.Run:
        return await self.session.client.api.get_run(self.session.id, self.id)

    async def cancel(self) -> types.Run:
        return await self.session.client.api.cancel_run(self.session.id, self.id)

    async def _answer(self, call: Json) -> None:
        handler = self._handlers.of(call)
        if not handler or not is_open(call, dict(await self.get())):
            return
        client, route = self.session.client, self.session.route + path("actions", call["call_id"])
        if call["kind"] != "client_tool":
            return await self._send(route, call, handler)
        claim = Claim(route, call, client._claim_s)
        if await self._take(claim):
            with claim.renewed(client._settings):
                await self._send(route, call, handler)

    async def _take(self, claim: Claim) -> bool:
        """Whether the call is ours. An idempotent one is waited for, until it is freed or closed."""
        while True:
            try:
                await self.session.client.request("POST", claim.route, claim.body)
                return True
            except RepriseError as error:
                if error.code != "conflict":
                    raise
                if not claim.may_be_freed(error):
                    return False
            await asyncio.sleep(RETRY_S)

    async def _send(self, route: str, call: Json, handler: Callable[[], Any]) -> None:
        try:
            value = await asyncio.to_thread(handler)
            answer = answer_of(call, await settled(value))
        except Exception as error:
            answer = failure_of(call, error)
        try:
            await self.session.client.request("POST", route, answer)
        except RepriseError as error:
            # A conflict means that it is closed: by our own earlier attempt, by another's answer, or by a lapse.
            if error.code != "conflict":
                raise
