"""The daily sums that a bank has had from its federation, kept beside its ledger: one file a day."""

from collections.abc import Iterable

import numpy as np
import safetensors.numpy

from ...arrays import Ints
from ...documents import Document, read_document, write_document
from ...errors import InputError
from ...files import Location, require_format, write_whole
from ...models.data.profiles import Entity
from ...stream.profiles.shared import shared_table
from ...stream.profiles.sketch import DailySum, table_of
from .ledger import Ledger

FORMAT = 1
_FOLDER, _EXPIRY = "shared", "expiry.json"


class Expiry(Document, frozen=True):
    """Retention has deleted the sums before this day, and the bank does not ask for them again."""

    first_day: int


def first_kept_day(ledger: Ledger) -> int:
    file = ledger.folder / _FOLDER / _EXPIRY if ledger.folder else None
    return read_document(file, Expiry).first_day if file and file.exists() else 0


def expire_sums(ledger: Ledger, first_day: int) -> None:
    """Delete every entity's sums of the days before this one."""
    if not ledger.folder:
        return
    files = (ledger.folder / _FOLDER).glob("**/*.safetensors")
    if expired := [file for file in files if file.stem.isdecimal() and int(file.stem) < first_day]:
        write_document(ledger.folder / _FOLDER / _EXPIRY, Expiry(first_day))
    for file in expired:
        file.unlink(missing_ok=True)


class SharedSums:
    """One entity's sums. The bank's node writes them, and the feedback service and training read them."""

    def __init__(self, ledger: Ledger, entity: Entity) -> None:
        self._folder = ledger.folder / _FOLDER / shared_table(entity) if ledger.folder else None

    def days(self) -> list[int]:
        files = self._folder.glob("*.safetensors") if self._folder else ()
        return sorted(int(file.stem) for file in files if file.stem.isdecimal())

    def keep(self, day: int, total: DailySum, label_delay: int) -> None:
        facts = {"format": np.array([FORMAT]), "label_delay": np.array([label_delay])}
        # safetensors writes an array's memory as it lies, whatever its strides.
        arrays = {name: np.ascontiguousarray(array) for name, array in total._asdict().items()}
        write_whole(self._file(day), safetensors.numpy.save(arrays | facts))

    def erase(self, cells: Ints, *, dry_run: bool = False) -> int:
        """Take the value that has these cells out of every day. Returns the number of days that had it."""
        days = 0
        for day in self.days():
            total, label_delay = self._read(day)
            if len(total.within(cells).cells) == len(cells):
                days += 1
                if not dry_run:
                    self.keep(day, total.without(cells), label_delay)
        return days

    def table(self, days: Iterable[int], cells: Ints | None = None) -> dict[str, bytes]:
        """As the store holds it, of those of these days that have a sum, and perhaps of some cells only."""
        sums = ((day, self._read(day)[0]) for day in set(days).intersection(self.days()))
        return table_of({day: total if cells is None else total.within(cells) for day, total in sums})

    def label_delay(self) -> int:
        """The federation's, after which a day closes; 0 while there is no sum."""
        return self._read(days[-1])[1] if (days := self.days()) else 0

    def _read(self, day: int) -> tuple[DailySum, int]:
        try:
            stored = safetensors.numpy.load((file := self._file(day)).read_bytes())
            require_format(file, stored["format"].item(), FORMAT)
            return DailySum(stored["cells"], stored["counts"]), stored["label_delay"].item()
        except (safetensors.SafetensorError, KeyError) as error:
            raise InputError(f"{file} is damaged. Delete it, and the bank asks for it again.") from error

    def _file(self, day: int) -> Location:
        assert self._folder, "a ledger in memory has no sums"
        return self._folder / f"{day}.safetensors"
