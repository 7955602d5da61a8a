"""Two compilers that leave out the parts of numba's work which kernels don't need.

numba optimises every function twice and makes machine code of it, and then does so again in each caller,
up to the kernel that Python calls. `LinkedOnly` leaves all but a first tidying to that last kernel.
"""

from typing import Any

from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# These search each function for what no kernel has: `with`, closures, array expressions and unrolled loops.
_IDLE_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)


class Lean(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [(step, title) for step, title in pipeline.passes if step not in _IDLE_PASSES]
        return [pipeline]


class LinkedOnly(Lean):
    """For functions that only kernels call."""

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
