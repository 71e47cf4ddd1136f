"""How a service is asked to stop."""

import signal
from threading import Event


def stop_signal() -> Event:
    """Set by SIGTERM or Ctrl-C. Call this before the slow imports, so that an early signal is clean too."""
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop
