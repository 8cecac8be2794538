"""Ctrl-C and SIGTERM ask a run to save and stop. A second one is not delayed."""

import signal
import threading
from typing import Any, Self


class StopSignals:
    """While entered, the first signal only sets `received`."""

    ever_received = False
    """Whether any in this process has."""

    def __init__(self) -> None:
        self.received: signal.Signals | None = None
        self._previous: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        while self._previous:
            number, handler = self._previous.popitem()
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, _: object) -> None:
        self.received, StopSignals.ever_received = signal.Signals(number), True
        self.__exit__()
