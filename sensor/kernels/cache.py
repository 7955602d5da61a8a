"""Where compiled kernels are kept between runs.

numba's own cache notices a change only in the file that defines a function, although callees and
constants from other files are compiled into it. So each module's kernels get a folder named after
its code and the code of every module of ours that it imports. Comments, docstrings and the place
of the checkout are no part of that name, so changing them compiles nothing.
"""

import ast
import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

from numba.core import caching
from numba.core.runtime import rtsys

_PACKAGE = "exfilwatch"
_ROOT = Path(__file__).parents[2]


def cache_folder() -> Path:
    if chosen := os.environ.get("EXFILWATCH_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / _PACKAGE


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    """Tells numba where one function's machine code is kept."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        self._digest = _digest_with_imports(function.__module__)
        self._py_file = file  # numba reads this for its warnings

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "_Locator | None":
        locator = cls(function, file)
        try:
            locator.ensure_cache_path()
        except OSError:
            return None
        return locator

    def get_cache_path(self) -> str:
        return str(cache_folder() / self._digest)

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        return "0"  # a module has one kernel of each name


class _Files(caching.CompileResultCacheImpl):  # type: ignore[misc]
    # numba's own two serve when the cache folder can't be written.
    _locator_classes = (_Locator, caching.InTreeCacheLocator, caching.UserWideCacheLocator)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Files

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler, and SciPy. Machine code needs only the runtime."""
        rtsys.initialize(context)
        try:
            return self._load_overload(signature, context)
        except (EOFError, UnpicklingError):  # as a power cut may leave it; the kernel is compiled again
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """On a full disk, the kernel still runs."""
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(signature, compiled)


class Outline(NamedTuple):
    """What compiled code can depend on in one module's source."""

    digest: str
    imports: list[str]  # dotted names, of which some are modules and the rest are things in them

    @classmethod
    def from_source(cls, source: bytes) -> "Outline":
        tree = ast.parse(source)
        imports = []
        for statement in tree.body:
            if isinstance(statement, ast.Import):
                imports += [alias.name for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom) and statement.module:
                imports.append(statement.module)
                imports += [f"{statement.module}.{alias.name}" for alias in statement.names]
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
                del node.body[0]
        ours = [name for name in imports if name.startswith(f"{_PACKAGE}.")]
        return cls(_hashed(ast.dump(tree).encode()), ours)


@cache
def _digest_with_imports(module: str) -> str:
    outlines: dict[str, Outline] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in outlines and (outline := _outline(name)):
            outlines[name] = outline
            waiting += outline.imports
    return _hashed(json.dumps([module, sorted(outlines.items())]).encode())


@cache
def _outline(module: str) -> Outline | None:
    """Parsing every module would slow each start, so outlines are kept beside the kernels."""
    path = _ROOT.joinpath(*module.split(".")[1:]).with_suffix(".py")
    if not path.is_file():
        return None
    source = path.read_bytes()
    kept = cache_folder() / "outlines" / _hashed(source)
    with suppress(OSError, ValueError):
        return Outline(*json.loads(kept.read_bytes()))
    outline = Outline.from_source(source)
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(outline))
    return outline


def _hashed(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]
