"""Spares Triton's interpreter two chores that change no result, and take most of its time."""

import dataclasses


def install():
    from triton.runtime import interpreter

    # It repeats every integer operation in 64 bits, for an assertion made only in debugging.
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)

    # At each call of one kernel function from another, it patches the whole language again.
    kernel = interpreter.InterpretedFunction
    run, call, patched = kernel.run, kernel.__call__, set()

    def run_afresh(function, *arguments, **options):
        patched.clear()
        return run(function, *arguments, **options)

    def call_patching_once(function, *arguments, **options):
        if function.fn.__module__ in patched:
            return function.rewrite()(*arguments, **options)
        patched.add(function.fn.__module__)
        return call(function, *arguments, **options)

    kernel.run, kernel.__call__ = run_afresh, call_patching_once
