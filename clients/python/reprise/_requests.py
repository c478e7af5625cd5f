import ipaddress
import os
import uuid
from typing import Any
from urllib.parse import quote, urlsplit

import httpx

from ._errors import RepriseError, refusal


def _is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def settings(url: str | None, key: str | None) -> dict[str, Any]:
    url = url or os.environ.get("REPRISE_URL") or "http://127.0.0.1:7420"
    key = (key or os.environ.get("REPRISE_API_KEY") or "").strip()
    if not url.startswith(("http://", "https://")):
        raise RepriseError(f"The URL {url} must start with http:// or https://.", "invalid_request")
    if not (key and key.isascii() and key.isprintable()):
        raise RepriseError("There is no usable key. Pass `key`, or set REPRISE_API_KEY.", "unauthorized")
    return {
        "base_url": f"{url.rstrip('/')}/v1",
        "headers": {"authorization": f"Bearer {key}"},
        # A proxy cannot reach this machine's loopback, and would be sent the key. SSL_CERT_FILE counts either way.
        "trust_env": not _is_local(url),
        "verify": httpx.create_ssl_context(),
        "timeout": httpx.Timeout(300, connect=10),
        # Each run that is being read holds a connection, and its answers must not wait behind those.
        "limits": httpx.Limits(max_connections=None, max_keepalive_connections=20),
    }


def path(*names: str) -> str:
    for name in names:
        if name in ("", ".", ".."):
            raise RepriseError(f"{name!r} cannot be a name or an id.", "invalid_request")
    return "".join(f"/{quote(name, safe='')}" for name in names)


def names_in(file: str) -> list[str]:
    return file.removeprefix("./").split("/")


def query_of(given: dict[str, Any], metadata: dict[str, str] | None = None) -> dict[str, Any]:
    return {**given, **{f"metadata.{key}": value for key, value in (metadata or {}).items()}}


def body_of(body: object) -> dict[str, Any]:
    """Bytes and text are sent as they are, and anything else as JSON."""
    return {"content" if isinstance(body, bytes | str) else "json": body}


def keyed(key: str | None = None) -> dict[str, str]:
    """The header with which a POST can be sent again."""
    return {"idempotency-key": str(uuid.uuid4()) if key is None else key}


def headers_for(method: str, given: dict[str, str]) -> httpx.Headers:
    headers = httpx.Headers(keyed() if method == "POST" else {})
    headers.update(given)
    return headers


def result_of(response: httpx.Response, is_retry: bool) -> Any:
    # The attempt whose answer was lost has deleted it.
    if response.status_code == 204 or (is_retry and (response.request.method, response.status_code) == ("DELETE", 404)):
        return None
    if not response.is_success:
        raise refusal(response)
    # A workspace's file comes as an attachment, and stays bytes even if it holds JSON.
    is_file = "content-disposition" in response.headers
    is_json = response.headers.get("content-type", "").startswith("application/json")
    return response.json() if is_json and not is_file else response.content
