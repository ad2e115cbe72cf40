"""How the hot loops are compiled.

numba's cache does not notice edits in other files, so a kernel calls only kernels of its own file.
"""

from collections.abc import Callable
from typing import TypeVar, cast

from numba import njit

_Function = TypeVar("_Function", bound=Callable[..., object])


def kernel(function: _Function) -> _Function:
    """Compile and cache. Sums may be reordered, so that they vectorise; NaN keeps its meaning."""
    options = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}
    return cast(_Function, njit(cache=True, **options)(function))
