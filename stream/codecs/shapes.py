"""The shape of a feed's events, compiled into msgspec types so that nested JSON decodes as fast as flat.

An event that fits the compiled types exactly takes one call. Any other is first rewritten to fit: its keys
are matched whatever their case, and numbers written as text are tidied. The types are then compiled anew for
the keys that were met. That changes only the speed: an event gives the same values either way.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Raw

from ...arrays import Floats, Texts
from ...errors import InputError
from ...infra.field_mapping import Path
from ...models.data.normalisation import fold
from .kept import UNFIT_NAME, Keeper
from .values import number_in

MOST_UNREAD = 2000
"""Keys that are remembered. With more, all are forgotten, and those that still come are met anew."""
LONGEST_PAUSE = 1024
"""Rewritten events between two compilations, at most."""

_object_in = msgspec.json.Decoder(dict[str, Raw]).decode


@dataclass(frozen=True)
class Slot:
    """One value that is read from an event."""

    name: str
    path: Path
    type: Any
    role: Literal["number", "category", "field"]
    """Numbers and categories become matrices. Fields become lists."""
    is_required: bool = False
    is_numeric: bool = False


class Chunk(NamedTuple):
    """The values of some events, by the roles of their slots and in the slots' order."""

    fields: list[list[Any]]  # a column for each
    numbers: Floats  # (events, slots), float32
    categories: Texts  # (events, slots), as they were written
    kept: list[str | None]  # the features that no slot reads

    @classmethod
    def join(cls, chunks: Sequence["Chunk"]) -> "Chunk":
        if len(chunks) == 1:
            return chunks[0]
        fields, numbers, categories, kept = zip(*chunks, strict=True)
        columns = [list(chain.from_iterable(parts)) for parts in zip(*fields, strict=True)]
        return cls(
            columns, np.concatenate(numbers), np.concatenate(categories), list(chain.from_iterable(kept))
        )


class Values(dict[str, Raw]):
    """The JSON of each slot that an event has, by the slot's name."""

    def __init__(self) -> None:
        self.unread_features: dict[str, Raw] = {}


@dataclass
class _Key:
    """A key of an event: one that holds a slot's value, or an object with more keys."""

    declared: str
    latest: str
    """As the latest rewritten event spelled it."""
    slot: Slot | None = None
    within: dict[str, "_Key"] = field(default_factory=dict)  # by folded name
    unread: dict[str, None] = field(default_factory=dict)
    holds_features: bool = False
    features: dict[str, str] = field(default_factory=dict)
    """The names of the unread features that --field places here, by their folded keys."""
    compiled: str = ""
    """As the compiled types spell it."""

    def feature_at(self, unread: str) -> str | None:
        """The name of the feature under one of its unread keys, if that is one."""
        return self.features.get(fold(unread), unread if self.holds_features else None)


class Shape:
    """Reads `slots` from events, and gives the features that no slot reads to the `keeper`.

    Those are the other keys of the object at `group`, and the ones `placed` elsewhere, by their names.
    """

    def __init__(
        self, slots: Sequence[Slot], group: Path, placed: Mapping[str, Path], keeper: Keeper
    ) -> None:
        self._slots, self._top, self._keeper = slots, _Key("", ""), keeper
        self._rewritten_features: dict[int, tuple[Any, dict[str, Raw]]] = {}
        """By the identity of their event, which is held so that no other takes it."""
        for slot in slots:
            if (key := self._key_at(slot.path, slot.name)).within:
                raise _overlap(slot.name, slot.path)
            key.slot = slot
        self._key_at(group, "features").holds_features = True
        for name, path in placed.items():
            self._key_at(path[:-1], f"features.{name}").features[fold(path[-1])] = name
        self._unread_names: list[str] | None = None
        self._unread = self._rewritten = self._compilations = 0
        self._compile()

    def values_in(self, text: str) -> Values:
        values, self._unread_names = Values(), None
        self._gather(self._top, text, "$", values)
        self._rewritten += 1
        return values

    def event_of(self, values: Values) -> Any:
        """What `decode` would give for an event with these values."""
        event = self.decode(msgspec.json.encode(_rewritten(self._top, values)))
        if values.unread_features:
            self._rewritten_features[id(event)] = event, values.unread_features
        return event

    def columns_of(self, events: Sequence[Any]) -> Chunk:
        """Of all the events since the last call. The types may then be compiled anew."""
        fields = [list(map(value_of, events)) for value_of in self._fields]
        numbers = np.empty((len(events), self._widths["number"]), np.float32)
        categories = np.empty((len(events), self._widths["category"]), object)
        for holder, columns_of_numbers, columns_of_categories in self._holders:
            rows, start = list(map(msgspec.structs.astuple, map(holder, events))), 0
            for matrix, columns in ((numbers, columns_of_numbers), (categories, columns_of_categories)):
                if end := len(columns) and start + len(columns):
                    cells = chain.from_iterable([row[start:end] for row in rows])
                    part = np.fromiter(cells, matrix.dtype, len(rows) * len(columns))
                    whole = len(columns) == matrix.shape[1]
                    matrix[:, slice(None) if whole else columns] = part.reshape(len(rows), len(columns))
                    start = end
        kept = self._kept_of(events)
        self._adapt()
        return Chunk(fields, numbers, categories, kept)

    def unread(self) -> list[str]:
        """The dotted names of the fields that have arrived and are not read."""
        if self._unread_names is None:
            self._unread_names = list(_unread_within(self._top, ""))
        return self._unread_names

    def _kept_of(self, events: Sequence[Any]) -> list[str | None]:
        columns = {name: list(map(value_of, events)) for name, value_of in self._unread_features.items()}
        kept: list[str | None] = self._keeper.of_columns(columns) if columns else [None] * len(events)
        rewritten, self._rewritten_features = self._rewritten_features, {}
        for row, event in enumerate(events) if rewritten else ():
            if found := rewritten.get(id(event)):
                kept[row] = self._keeper.of_event(found[1])
        return kept

    def _key_at(self, path: Path, name: str) -> _Key:
        key = self._top
        for step in path:
            key = key.within.setdefault(fold(step), _Key(step, step))
            if key.slot:
                raise _overlap(name, path)
        return key

    def _gather(self, parent: _Key, text: str | Raw, place: str, values: Values) -> None:
        try:
            found = _object_in(text)
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(f"{error} - at `{place}`") from None
        taken: set[str] = set()
        for name, value in found.items():
            if not (key := parent.within.get(fold(name))):
                if name not in parent.unread and self._unread < MOST_UNREAD and not UNFIT_NAME.search(name):
                    parent.unread[name] = None
                    self._unread += 1
                if feature := parent.feature_at(name):
                    values.unread_features[feature] = value
                continue
            if name != key.declared and key.declared in found:
                continue
            if key.declared in taken:
                raise msgspec.ValidationError(f"Object has `{key.declared}` in two spellings - at `{place}`")
            taken.add(key.declared)
            key.latest = key.latest if UNFIT_NAME.search(name) else name
            if key.slot:
                values[key.slot.name] = _tidied(value, key.slot)
            elif bytes(value) != b"null":
                self._gather(key, value, f"{place}.{key.declared}", values)

    def _adapt(self) -> None:
        """Compile for the keys met so far, if enough events were rewritten."""
        if self._rewritten >= min(2**self._compilations // 2, LONGEST_PAUSE):
            if self._unread >= MOST_UNREAD:
                self._unread = 0
                _forget_unread(self._top)
            self._compile()

    def _compile(self) -> None:
        columns = {role: [slot for slot in self._slots if slot.role == role] for role in _ROLES}
        place = {slot.name: at for slots in columns.values() for at, slot in enumerate(slots)}
        attributes: dict[str, str] = {}
        self._unread_names = None
        self._holders: list[tuple[Any, list[int], list[int]]] = []
        self._unread_features: dict[str, Any] = {}

        def struct_of(parent: _Key, path: str) -> tuple[Any, bool]:
            keys = sorted(parent.within.values(), key=lambda key: _ROLES.index(_role(key)))
            fields: list[Any] = []
            for at, key in enumerate(keys):
                key.compiled, name = key.latest, f"f{at}"
                if key.slot:
                    kind, is_required, default = key.slot.type, key.slot.is_required, None
                    attributes[key.slot.name] = path + name
                else:
                    kind, is_required = struct_of(key, f"{path}{name}.")
                    default = None if is_required else kind()
                fields.append((name, kind) if is_required else (name, kind, default))
            for at, unread in enumerate(parent.unread, len(keys)):
                fields.append((f"f{at}", Raw, None))
                if (feature := parent.feature_at(unread)) and self._keeper.wants(feature):
                    self._unread_features[feature] = attrgetter(f"{path}f{at}")
            own = [[place[key.slot.name] for key in keys if key.slot and key.slot.role == r] for r in _ROLES]
            if own[0] or own[1]:
                self._holders.append((attrgetter(path[:-1]) if path else lambda event: event, own[0], own[1]))
            spellings = [*(key.compiled for key in keys), *parent.unread]
            options: dict[str, Any] = {"kw_only": True, "frozen": True, "forbid_unknown_fields": True}
            rename = {f"f{at}": spelling for at, spelling in enumerate(spellings)}
            struct = msgspec.defstruct("Event", fields, rename=rename, gc=False, **options)
            return struct, any(len(one) == 2 for one in fields)

        self.decode = msgspec.json.Decoder(struct_of(self._top, "")[0], strict=False).decode
        """An event that fits the compiled types. For any other it raises `msgspec.ValidationError`."""
        self._fields = [attrgetter(attributes[slot.name]) for slot in columns["field"]]
        self._widths = {role: len(slots) for role, slots in columns.items()}
        self._rewritten, self._compilations = 0, min(self._compilations + 1, LONGEST_PAUSE.bit_length())


_ROLES = ("number", "category", "field")


def _role(key: _Key) -> str:
    return key.slot.role if key.slot else "field"


def _tidied(value: Raw, slot: Slot) -> Raw:
    if slot.is_numeric and memoryview(value)[0] == ord('"'):
        number = number_in(msgspec.json.decode(value), may_be_truth=slot.role == "number")
        return Raw(msgspec.json.encode(number))
    return value


def _rewritten(parent: _Key, values: dict[str, Raw]) -> dict[str, Any]:
    return {
        key.compiled: values[key.slot.name] if key.slot else _rewritten(key, values)
        for key in parent.within.values()
        if not key.slot or key.slot.name in values
    }


def _forget_unread(parent: _Key) -> None:
    parent.unread.clear()
    for key in parent.within.values():
        _forget_unread(key)


def _unread_within(parent: _Key, path: str) -> Iterator[str]:
    yield from (path + name for name in parent.unread)
    for key in parent.within.values():
        yield from _unread_within(key, f"{path}{key.latest}.")


def _overlap(name: str, path: Path) -> InputError:
    return InputError(f'--field reads {name} at "{".".join(path)}", where another field lies. Move one.')
