"""Durations and points in time, in the forms that the master reads."""

from datetime import date, datetime, time, timedelta
from typing import TypeAlias

Duration: TypeAlias = float | str | timedelta
When: TypeAlias = Duration | date


def when_text(when: When | None) -> str | None:
    """A date or a time without a zone is in this machine's. A number stays bare, which few calls take."""
    if isinstance(when, date):
        return (when if isinstance(when, datetime) else datetime.combine(when, time())).astimezone().isoformat()
    if isinstance(when, timedelta):
        return f"{round(when / timedelta(milliseconds=1))}ms"
    return None if when is None else str(when)
