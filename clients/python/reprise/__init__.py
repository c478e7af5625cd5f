from ._async import AsyncReprise, AsyncRun, AsyncSession
from ._errors import RepriseError
from ._stream import Event
from ._sync import Reprise, Run, Session

__all__ = ["AsyncReprise", "AsyncRun", "AsyncSession", "Event", "Reprise", "RepriseError", "Run", "Session"]
