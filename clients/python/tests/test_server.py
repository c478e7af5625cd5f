import subprocess
import sys
from pathlib import Path

import pytest

from reprise import AsyncReprise, RepriseError

ROOT = Path(__file__).parents[3]


def test_the_example_runs_as_it_stands_in_the_docs(server):
    example = ROOT / "examples/weather.py"
    env = {"REPRISE_URL": server.url, "REPRISE_API_KEY": server.key}
    assert subprocess.check_output([sys.executable, example], env=env, text=True, timeout=60) == "Sunny in Oslo"
    assert example.read_text() in (ROOT / "docs/guides/use-the-sdks.md").read_text()


def test_a_run_is_read_whole_through_a_server_that_is_killed(do, server):
    client = do.client(server.url, server.key)
    run, seen, is_killed = do(do(client.create_session()).run("stall")), [], False
    for event in do.each(run):
        seen.append(event)
        if event["type"] == "message_update" and not is_killed:
            server.process.kill()
            server.process.wait()
            server.start()
            is_killed = True
    assert seen == list(do.each(client.list(f"{run.route}/events", limit=4)))
    assert "run_recovered" in [event["type"] for event in seen]
    assert seen[-1]["data"]["output_text"] == "0123456789"


def test_tools_and_approvals_are_answered_once(do, server):
    calls = []

    def weather(city: str, days: list[int] | None = None):
        calls.append(city)
        return {"sky": "blå"}

    def broken(city):
        raise ValueError(city)

    async def approve_later(call):
        return True

    approve = approve_later if do.client is AsyncReprise else lambda call: True
    client = do.client(server.url, server.key)
    agent = {"permissions": {"mode": "ask_all"}}
    run = do(do(client.create_session(agent=agent, tools=[weather, broken], approve=approve)).run("go"))
    for _ in range(2):
        assert do(run.result())["output_text"] == '{"sky": "blå"}|ValueError: Oslo'
    assert calls == ["Oslo"]


@pytest.mark.parametrize(
    "pick, told", [(lambda asked: asked["options"][1], "Large"), (lambda _: None, "did not answer")]
)
def test_a_question_is_answered_or_skipped(do, server, pick, told):
    session = do(do.client(server.url, server.key).create_session(agent={"tools": ["ask_user"]}, ask=pick))
    assert told in do(do(session.run("Which size?")).result())["output_text"]


def test_files_forks_and_errors(do, server):
    client = do.client(server.url, server.key)
    session = do(client.create_session())
    do(client.request("PUT", f"{session.route}/files/a.json", b"{}"))
    assert do(client.request("GET", f"{do(session.fork()).route}/files/a.json")) == b"{}"
    with pytest.raises(RepriseError) as refused:
        do(session.run(""))
    assert (refused.value.status, refused.value.param) == (400, "input")


def test_a_save_of_an_agent_gives_its_warnings_and_takes_if_match(do, server):
    client, name = do.client(server.url, server.key), do.client.__name__.lower()
    rules = [{"tool": "Bash", "decision": "deny"}]
    agent = do(client.request("POST", "/agents", {"name": name, "permissions": {"rules": rules}}))
    assert len(agent["warnings"]) == 1
    headers = {"If-Match": f'"{agent["id"]}.{agent["version"]}"'}
    assert do(client.request("PATCH", f"/agents/{name}", {"description": "a"}, headers=headers))["version"] == 2
    with pytest.raises(RepriseError) as stale:
        do(client.request("PATCH", f"/agents/{name}", {"description": "b"}, headers=headers))
    assert (stale.value.status, stale.value.code) == (412, "precondition_failed")


def test_a_key_of_the_callers_own_starts_a_run_once(do, server):
    session = do(do.client(server.url, server.key).create_session())
    streams = [list(do.each(session.stream("count", idempotency_key=f"{session.id} 1"))) for _ in range(2)]
    runs = [do(session.run("count", idempotency_key=f"{session.id} 2")).id for _ in range(2)]
    assert (streams[0], runs[0], len(list(do.each(session.runs())))) == (streams[1], runs[1], 2)
