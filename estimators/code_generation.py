"""Shorter ways through numba's compiler, so that a first run starts sooner.

By default numba copies and compiles an inlined helper anew at each call, and makes machine code for
every other helper by itself. Here a helper is translated once for each set of argument types, and
is optimised only as part of its callers.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags, compile_extra
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable

FAST_MATH = {"contract", "nsz"}
"""NaN marks a failed fit, so the flags that assume its absence stay off."""


class LinkingFirst(Compiler):
    """A numba compiler that links in a function's helpers before it optimises the function."""

    def __init__(self, typing: Any, target: Any, _: Any, *others: Any) -> None:
        library = _Whole(target.codegen(), "smoothsim")
        library.enable_object_caching()
        super().__init__(typing, target, library, *others)


class _Whole(JITCodeLibrary):
    """Code that is optimised only once all that it calls has been linked in."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        module, codegen = self._final_module, self._codegen
        # The first round writes out the inlined helpers, and rotates loops.
        _run(module, *codegen._module_pass_manager(opt=0, cost="cheap"))
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # It only unpacks Python's arguments.
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
            elif not function.is_declaration:  # Nested loops need a round of their own to unroll.
                _run(function, *codegen._function_pass_manager())
        _run(module, *codegen._module_pass_manager())


def _run(code: Any, passes: Any, builder: Any) -> None:
    passes.run(code, builder)


class _Part(_Whole):
    """Code that is only ever linked into other code, so it needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def offer_to_compiled_code(
    function: Callable[..., Any],
    version_for: Callable[..., Callable[..., Any]],
    always_inline: bool = False,
    makes_arrays: bool = False,
) -> None:
    """Let compiled code call a plain function. `version_for` the arguments' types is what runs."""

    @cache
    def translated(arguments: tuple[Any, ...]) -> Any:
        flags, target = Flags(), cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.forceinline, flags.nrt = always_inline, makes_arrays
        flags.error_model, flags.fastmath = "numpy", FastMathOptions(FAST_MATH)
        library = _Part(target.codegen(), function.__name__)
        typing, version = cpu_target.typing_context, version_for(*arguments)
        return compile_extra(typing, target, version, arguments, None, flags, {}, library)

    def signature_for(*arguments: Any) -> Any:
        return translated(tuple(map(types.unliteral, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = translated(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    signature_for.pysig = inspect.signature(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda _: signature_for)
    lower_builtin(function, types.VarArg(types.Any))(call)
