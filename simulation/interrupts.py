"""Ctrl-C and SIGTERM, kept from cutting a save short."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator


class Interrupts:
    """While `watching`, either signal raises `KeyboardInterrupt`: at once, or after `held` ends."""

    def __init__(self) -> None:
        self._held = self._arrived = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[Interrupts]:
        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    if signal.getsignal(number) not in (signal.SIG_IGN, None):
                        stack.callback(signal.signal, number, signal.signal(number, self._arrive))
            yield self

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self._held = True
        yield
        self._held = False
        if self._arrived:
            self._arrive()

    def _arrive(self, *_: object) -> None:
        self._arrived = True
        if not self._held:
            self._held = True  # A second signal waits for the cleaning up after this one.
            raise KeyboardInterrupt
