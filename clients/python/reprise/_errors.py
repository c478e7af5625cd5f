import random
import time

import httpx


class RepriseError(Exception):
    """The server refused a request, or could not be reached in time: then `code` is "unreachable"."""

    def __init__(
        self,
        message: str,
        code: str = "unreachable",
        status: int = 0,
        param: str | None = None,
        request_id: str | None = None,
        retry_after_s: float = 0,
    ) -> None:
        super().__init__(message)
        self.code, self.status, self.param = code, status, param
        self.request_id, self.retry_after_s = request_id, retry_after_s


def refusal(response: httpx.Response) -> RepriseError:
    status, wait = response.status_code, response.headers.get("retry-after", "")
    try:
        error = dict(response.json()["error"])
    except (ValueError, KeyError, TypeError):
        error = {}
    message, code = error.get("message", f"The server answered {status}."), error.get("code", "unknown")
    seconds = int(wait) if wait.isdecimal() else 0
    return RepriseError(message, code, status, error.get("param"), error.get("request_id"), seconds)


class Backoff:
    """The pauses between attempts at one thing."""

    def __init__(self, url: httpx.URL, patience_s: float) -> None:
        self._url, self._patience_s, self._since = url, patience_s, 0.0
        self.failures = 0

    def pause_after(self, cause: Exception) -> float:
        """Seconds until the next attempt. Raises if the fault will not pass, or has lasted too long."""
        if isinstance(cause, RepriseError):
            error = cause
        else:
            error = RepriseError(f"Reprise cannot be reached at {self._url} ({cause!r}).")
        if error.code not in ("unreachable", "rate_limited") and error.status not in (502, 503, 504):
            raise error
        if self.failures == 0:
            self._since = time.monotonic()
        pause = max(min(5, 0.1 * 2.0 ** min(self.failures, 10)) * random.uniform(0.5, 1), error.retry_after_s)
        self.failures += 1
        if time.monotonic() + pause - self._since > self._patience_s:
            raise error
        return pause
