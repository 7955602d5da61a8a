"""A compiler for functions that only kernels call.

numba optimises every function twice and makes machine code of it, and then does so again in each caller,
up to the kernel that Python calls. This compiler leaves all but a first tidying to that last kernel.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class LinkedOnly(Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, target_context: Any, _: Any, *rest: Any) -> None:
        library = _Library(target_context.codegen(), "linked only")
        super().__init__(typing_context, target_context, library, *rest)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> "_Library":
        """numba asks for this to call `set_env`."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        """There is no machine code to tell of its environment."""
