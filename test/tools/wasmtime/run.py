"""Runs a map module as a Substreams provider does: wasmtime's default configuration, a fresh instance for each block,
and no import but the provider's. Reads a JSON job from stdin and prints one result for each block."""

import json
import sys

from wasmtime import Engine, FuncType, Linker, Module, Store, Trap, ValType


def run(engine, module, entrypoint, inputs):
    store, linker, result = Store(engine), Linker(engine), {}

    def read(start, length):
        return bytes(exports["memory"].read(store, start, start + length))

    def offer(space, name, arity, function):
        linker.define_func(space, name, FuncType([ValType.i32()] * arity, []), function)

    offer("env", "output", 2, lambda *span: result.update(output=read(*span).hex()))
    offer("env", "register_panic", 6, lambda start, length, *_: result.update(panic=read(start, length).decode()))
    offer("env", "skip_empty_output", 0, lambda: None)
    offer("logger", "println", 2, lambda *_: None)
    exports = linker.instantiate(store, module).exports(store)
    if exports.get("dealloc") is None:
        sys.exit("The module exports no dealloc.")

    arguments = []
    for data in inputs:
        start = exports["alloc"](store, len(data))
        exports["memory"].write(store, data, start)
        arguments += [start, len(data)]
    try:
        exports[entrypoint](store, *arguments)
    except Trap:
        result["trapped"] = True
    return result


job = json.load(sys.stdin)
engine = Engine()
module = Module(engine, bytes.fromhex(job["code"]))
params = job["params"].encode()
json.dump([run(engine, module, job["entrypoint"], [params, bytes.fromhex(block)]) for block in job["blocks"]], sys.stdout)
