"""OpenAI's own Python client, against the gateway."""

import pytest
from openai import NotFoundError, OpenAI

from reprise import Reprise


@pytest.fixture(scope="module")
def client(server):
    Reprise(server.url, server.key).request("POST", "/agents", {"name": "helper"})
    with OpenAI(base_url=f"{server.url}/openai/v1", api_key=server.key, _strict_response_validation=True) as client:
        yield client


def test_a_function_is_called_and_its_result_goes_back(client):
    tools = [{"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}]
    with client.responses.stream(model="helper", input="go", tools=tools) as stream:
        first = stream.get_final_response()
    [call] = first.output
    assert (call.name, call.arguments) == ("weather", '{"city":"Oslo"}')
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "snow"}
    second = client.responses.create(model="helper", input=[result], previous_response_id=first.id)
    assert (second.status, second.output_text, second.usage.output_tokens) == ("completed", "snow", 5)


def test_a_background_stream_resumes(client):
    with client.responses.create(model="helper", input="count", background=True, stream=True) as stream:
        response = next(stream).response
        first = next(event for event in stream if event.type == "response.output_text.delta")
    rest = client.responses.retrieve(response.id, stream=True, starting_after=first.sequence_number)
    assert first.delta + "".join(e.delta for e in rest if e.type == "response.output_text.delta") == "0123456789"
    with client.responses.stream(response_id=response.id) as stream:
        assert stream.get_final_response().output_text == "0123456789"


def test_chat_and_errors(client):
    messages = [{"role": "user", "content": "count"}]
    with client.chat.completions.stream(model="helper", messages=messages) as stream:
        assert stream.get_final_completion().choices[0].message.content == "0123456789"
    with pytest.raises(NotFoundError) as raised:
        client.chat.completions.create(model="nobody", messages=messages)
    assert raised.value.code == "model_not_found"
