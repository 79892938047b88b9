import sys
import time

LOG_SECONDS = 10
WIDTH = 79


class ProgressLine:
    """One line that rewrites itself on a terminal or in a notebook, and a line every few seconds in a log."""

    def __init__(self) -> None:
        self._shown_at: float | None = None

    def __call__(self, line: str | None) -> None:
        if sys.stderr is None:
            return
        now = time.monotonic()
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            print(f"\r{line or '':{WIDTH}}", end="" if line else "\r", file=sys.stderr, flush=True)
        elif line is None or self._shown_at is None:
            self._shown_at = None if line is None else now
        elif now >= self._shown_at + LOG_SECONDS:
            self._shown_at = now
            print(line, file=sys.stderr, flush=True)
