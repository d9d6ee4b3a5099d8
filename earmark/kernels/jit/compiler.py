"""Compilation of kernel functions, and their execution on torch's thread pool."""

import ctypes
import struct
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from llvmlite import ir
from torch import Tensor

from earmark.kernels.jit.builder import (
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    POINTER,
    KernelBuilder,
    Pointer,
    Value,
)
from earmark.kernels.jit.instruction_sets import InstructionSet, get_instruction_set

_ELEMENT_TYPES = {
    torch.float32: FLOAT32,
    torch.int8: INT8,
    torch.uint8: INT8,
    torch.int16: INT16,
    torch.int32: INT32,
    torch.int64: INT64,
}
_COMPILATION_LOCK = threading.Lock()  # so that workers which need the same kernel compile it once


class Kernel:
    """A decorator that compiles `function(builder, task_index, *arguments, **options)` on first use.

    A tensor argument arrives as a Pointer, and an integer as a Value. Options are compile-time constants.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        # Each execution engine owns the memory of its machine code.
        self._compiled: dict[tuple[Any, ...], tuple[int, Any]] = {}

    def run_tasks(self, task_count: int, *arguments: Tensor | int, **options: Any) -> None:
        """Run the kernel for each index below `task_count`, in parallel and without the GIL.

        Tensors must be on the CPU, and have the layout and the size that the kernel assumes.
        """
        instruction_set = get_instruction_set()
        dtypes = tuple(None if isinstance(argument, int) else argument.dtype for argument in arguments)
        key = (instruction_set.name, dtypes, *options.items())
        if key not in self._compiled:
            with _COMPILATION_LOCK:
                if key not in self._compiled:
                    module = self._build_module(instruction_set, dtypes, options)
                    self._compiled[key] = _compile_module(module, instruction_set)
        words = [argument if isinstance(argument, int) else argument.data_ptr() for argument in arguments]
        function_address, _ = self._compiled[key]
        if _load_parallel_for()(0, task_count, 1, function_address, struct.pack(f"{len(words)}q", *words)):
            raise RuntimeError(f"torch_parallel_for failed to run {self._function.__name__}")

    def _build_module(
        self, instruction_set: InstructionSet, dtypes: tuple[torch.dtype | None, ...], options: dict[str, Any]
    ) -> Any:
        """Return a module with the callback `void kernel(first_task, end_task, argument_words)`."""
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [INT64, INT64, POINTER]), "kernel")
        builder = KernelBuilder(function, instruction_set)
        first_task, end_task, address = function.args
        arguments: list[Value | Pointer] = []
        for index, dtype in enumerate(dtypes):
            word = Pointer(builder, address, INT64) + index
            if dtype is None:
                arguments.append(word.load())
            else:
                arguments.append(
                    Pointer(builder, word.reinterpret(POINTER).load().llvm_value, _ELEMENT_TYPES[dtype])
                )
        with builder.loop(Value(builder, first_task), Value(builder, end_task)) as task_index:
            self._function(builder, task_index, *arguments, **options)
        builder.emitter.ret_void()
        return module


def _compile_module(module: Any, instruction_set: InstructionSet) -> tuple[int, Any]:
    """Return the address of the compiled kernel in `module`, and the execution engine that owns it."""
    from llvmlite import binding  # loads LLVM, which a float32 model does not need

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    # Without fast-dpwssd, LLVM splits the int16 dot product into two instructions.
    features = "+avx512vnni,+fast-dpwssd" if instruction_set.has_vnni else ""
    machine = binding.Target.from_default_triple().create_target_machine(
        instruction_set.llvm_cpu, features, jit=True
    )
    parsed_module = binding.parse_assembly(str(module))
    parsed_module.triple, parsed_module.data_layout = machine.triple, str(machine.target_data)
    parsed_module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling = tuning.loop_vectorization = False  # kernels do both explicitly
    pass_builder = binding.create_pass_builder(machine, tuning)
    pass_builder.getModulePassManager().run(parsed_module, pass_builder)
    engine = binding.create_mcjit_compiler(parsed_module, machine)
    engine.finalize_object()
    return engine.get_function_address("kernel"), engine


@cache
def _load_parallel_for() -> Callable[[int, int, int, int, bytes], int]:
    """Return `torch_parallel_for` of torch's stable C ABI, which obeys `torch.set_num_threads`."""
    library_name = "torch_cpu.dll" if sys.platform == "win32" else "libtorch_cpu.so"
    function = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / library_name)).torch_parallel_for
    function.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_char_p]
    return function
