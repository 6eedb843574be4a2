import time

import pytest

from carcensus.sources import service
from tests.sources.fixtures import servers, services  # noqa: F401


class Clock:
    """Time that passes at once when slept through, and remembers each wait."""

    time = staticmethod(time.time)

    def __init__(self):
        self.now, self.waits = 0.0, []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        self.waits += [seconds] if seconds > 0.001 else []


@pytest.fixture(autouse=True)
def clock(services, monkeypatch):  # noqa: F811
    """Uses `services`, so no test in this folder can reach a real address."""
    clock = Clock()
    monkeypatch.setattr(service, "time", clock)
    monkeypatch.setattr(service, "_next_turns", {})
    monkeypatch.setattr(service, "_answered", set())
    return clock
