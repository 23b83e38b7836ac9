"""Numba's compiler, less the work that kernels have no use for. With its own pipelines, which
are all that its public API offers, the first run takes 65% longer."""

from typing import Any

import llvmlite.binding
from numba.core import codegen
from numba.core.compiler import Compiler

_IDLE_PASSES = {
    "with_lifting",
    "inline_closure_likes",
    "rewrite_semantic_constants",
    "dead_branch_prune",
    "inline_inlinables",
    "inline_overloads",
    "nopython_rewrites",
}


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Compiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0].name() not in _IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


class _Unlinked(_Library):
    """A helper's code. It only ever runs inside a kernel, so optimising it alone and generating
    machine code for it would be wasted."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Whole(_Library):
    """A kernel's code. With its helpers private, LLVM drops the arguments that they don't use, and
    each array is seven. There are no reference counts to prune, so one round of passes will do."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def _get_module_for_linking(self) -> Any:
        """Only its names. Nothing links to a kernel, and parsing its code is half of loading it."""
        module = self._final_module
        names = [
            v.name for v in (*module.functions, *module.global_variables) if not v.is_declaration
        ]
        return llvmlite.binding.parse_assembly("".join(f'@"{n}" = global i8 0\n' for n in names))


class KernelCompiler(_Compiler):
    def __init__(self, typing_context: Any, context: Any, _: Any, *rest: Any) -> None:
        library = _Whole(context.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing_context, context, library, *rest)


class HelperCompiler(_Compiler):
    def __init__(self, typing_context: Any, context: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing_context, context, _Unlinked(context.codegen(), "helper"), *rest)
        self.state.flags.no_compile = self.state.flags.no_cpython_wrapper = True

    def compile_extra(self, function: Any) -> Any:
        """A dispatcher insists on some built-in as the entry point. This one is never called."""
        result = super().compile_extra(function)._replace(entry_point=object().__sizeof__)
        result.target_context.insert_user_function(
            result.entry_point, result.fndesc, [result.library]
        )
        if not self.state.flags.forceinline:
            result.library.get_function(result.fndesc.llvm_func_name).add_function_attribute(
                "noinline"
            )
        return result
