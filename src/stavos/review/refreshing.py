"""Bring the tables, the figures and the GIFs up to the decisions, in a process of their own."""

import threading
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from pathlib import Path

from stavos.errors import InputError, StavosError
from stavos.experiments.reporting import write_report
from stavos.experiments.saved import read_plate
from stavos.review.raw import Recordings
from stavos.review.results import Results
from stavos.runtime.pools import process_pool, submit
from stavos.storage.decisions import by_source, corrections, read_log, review_lock

#: Decisions come in runs, so the work waits this long for the next one.
_PATIENCE_S = 1.0


def refresh(out: Path, elsewhere: Path | None) -> None:
    results = Results(out)
    recordings, log = Recordings(results, elsewhere), by_source(read_log(out))
    media = bool(recordings.origin and recordings.origin.settings.media)
    for entry in (one for one in results.entries if one.source in log and not one.failure):
        wanted = corrections(out, results.state(entry, log[entry.source]).decided)
        made = results.provenance(entry)["settings"]
        if (made.get("corrections", []), made["media"]) != ([one.label for one in wanted], media):
            with suppress(InputError):  # without the recording, its result stays
                _, files = recordings.analyze(entry, wanted, media)
                with review_lock(out):
                    if by_source(read_log(out))[entry.source] == log[entry.source]:
                        recordings.save(entry, files)
    if results.is_screen:
        with review_lock(out):
            plate = read_plate(out)
        write_report(out, plate)


class Refresher:
    def __init__(self, out: Path, elsewhere: Path | None) -> None:
        self._arguments, self._changed = (out, elsewhere), threading.Condition()
        self._asked = self._done = 0
        self._closing, self.error = False, ""
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def busy(self) -> bool:
        return self._done < self._asked

    def ask(self) -> None:
        with self._changed:
            self._asked += 1
            self._changed.notify()

    def close(self) -> None:
        """After what is owed."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        self._thread.join()

    def _work(self) -> None:
        pool = process_pool(1)
        while self.busy or not self._closing:
            with self._changed:
                self._changed.wait_for(lambda: self.busy or self._closing)
                while not self._closing and self._changed.wait(_PATIENCE_S):
                    pass
                asked = self._asked
            try:
                if self.busy:
                    submit(pool, refresh, *self._arguments).result()
                    self.error = ""
            except Exception as error:  # the decisions are kept, and the page says what lags
                self.error = str(error) if isinstance(error, StavosError | OSError) else repr(error)
                pool = process_pool(1) if isinstance(error, BrokenExecutor) else pool
            self._done = asked
        pool.shutdown()
