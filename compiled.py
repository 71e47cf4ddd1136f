"""Plain loops over arrays, compiled by Numba.

On a few rows, a NumPy call costs as much as thousands of steps of such a loop. A loop is compiled for the
types in its annotations and no others, so no batch can set off a compilation. It allocates nothing, which
keeps that quick: its caller gives it the arrays to fill. Numba is imported when it is first needed, and
keeps the machine code beside the bytecode, or else in the user's cache. It notices a change only in the
loop's own file.

Without Numba, as `models/` may be, the loops run as the Python that they are.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from importlib.util import find_spec
from types import ModuleType
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Element = TypeVar("_Element", bound=np.generic)

Vector = Annotated[np.ndarray[Any, np.dtype[_Element]], "vector"]
Matrix = Annotated[np.ndarray[Any, np.dtype[_Element]], "matrix"]
"""Both are read-only. Records are declared as `Annotated[Vector[np.void], THEIR_DTYPE]`."""
Out = Annotated[_R, "written"]
"""An array that the loop writes."""
Contiguous = Annotated[_R, "contiguous"]
"""An array in C's order, along which a loop can take several values at a time."""

HAS_COMPILER = find_spec("numba") is not None

_loops: list["_Loop[..., Any]"] = []


def compiled(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """
    >>> @compiled
    ... def double(numbers: Vector[np.int64], doubles: Out[Vector[np.int64]]) -> None:
    ...     for place in range(len(numbers)):
    ...         doubles[place] = 2 * numbers[place]
    >>> double(np.arange(3), doubles := np.empty(3, np.int64))
    >>> doubles.tolist()
    [0, 2, 4]
    """
    _loops.append(loop := _Loop(function))
    return update_wrapper(loop, function)


def subroutine(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """A function that only compiled loops call. It takes its types from them."""
    return _Subroutine(function)


def compile_all() -> None:
    """Load every loop that has been imported, so that no payment waits for one."""
    for loop in _loops:
        _ = loop.machine_code


class _Loop(Generic[_P, _R]):
    def __init__(self, function: Callable[_P, _R]) -> None:
        self._function = function

    def __call__(self, *arguments: _P.args, **named: _P.kwargs) -> _R:
        return self.machine_code(*arguments, **named)

    @cached_property
    def machine_code(self) -> Callable[_P, _R]:
        if not HAS_COMPILER:
            return self._function
        import numba

        hints = get_type_hints(self._function, include_extras=True)
        types = tuple(_type_of(hint, numba) for name, hint in hints.items() if name != "return")
        try:
            loop: Callable[_P, _R] = numba.njit(types, cache=True, error_model="numpy")(self._function)
        except (RuntimeError, OSError):  # no folder can be written
            loop = numba.njit(types, error_model="numpy")(self._function)
        return loop


class _Subroutine(Generic[_P, _R]):
    def __init__(self, function: Callable[_P, _R]) -> None:
        self._function = function

    def __call__(self, *arguments: _P.args, **named: _P.kwargs) -> _R:
        return self._function(*arguments, **named)

    @cached_property
    def _numba_type_(self) -> Any:
        import numba

        self._dispatcher = numba.njit(error_model="numpy")(self._function)  # its type does not keep it alive
        return numba.typeof(self._dispatcher)


def _type_of(hint: Any, numba: ModuleType) -> Any:
    hint, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
    if get_origin(hint) is not np.ndarray:
        return numba.from_dtype(np.dtype(hint))
    _, dtype = get_args(hint)
    element = next((note for note in notes if isinstance(note, np.dtype)), np.dtype(*get_args(dtype)))
    marks = {note for note in notes if isinstance(note, str)}
    layout = "C" if "contiguous" in marks else "A"
    return numba.types.Array(
        numba.from_dtype(element), 2 if "matrix" in marks else 1, layout, readonly="written" not in marks
    )
