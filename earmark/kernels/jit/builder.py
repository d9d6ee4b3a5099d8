"""Operators and loops that emit LLVM IR, so that a kernel reads like the arithmetic that it performs.

Python runs a kernel function once, at compile time. A plain Python loop is therefore unrolled, and
`KernelBuilder.loop` emits a loop that runs when the kernel is called.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from earmark.kernels.jit.instruction_sets import InstructionSet

INT8, INT16, INT32, INT64 = (ir.IntType(bit_count) for bit_count in (8, 16, 32, 64))
FLOAT32 = ir.FloatType()
POINTER = ir.PointerType()

type Operand = Value | int | float


@dataclass(frozen=True)
class Value:
    """A scalar or a vector that is computed at run time. Operators broadcast scalars and Python numbers."""

    builder: "KernelBuilder"
    llvm_value: Any

    @property
    def element_type(self) -> Any:
        """The LLVM type of the scalar, or of each lane."""
        return getattr(self.llvm_value.type, "element", self.llvm_value.type)

    @property
    def is_vector(self) -> bool:
        """Whether the value has lanes."""
        return isinstance(self.llvm_value.type, ir.VectorType)

    def __add__(self, other: Operand) -> "Value":
        return self._apply_operator("fadd" if self.element_type == FLOAT32 else "add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self._apply_operator("fsub" if self.element_type == FLOAT32 else "sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self._apply_operator("fmul" if self.element_type == FLOAT32 else "mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self._apply_operator("fdiv", other)

    def __floordiv__(self, other: Operand) -> "Value":
        return self._apply_operator("udiv", other)

    def __mod__(self, other: Operand) -> "Value":
        return self._apply_operator("urem", other)

    def __lshift__(self, other: Operand) -> "Value":
        return self._apply_operator("shl", other)

    def __and__(self, other: Operand) -> "Value":
        return self._apply_operator("and_", other)

    def minimum(self, other: Operand) -> "Value":
        """Return the smaller of this value and `other`, in each lane."""
        return self._select_by_comparison("<", other)

    def maximum(self, other: Operand) -> "Value":
        """Return the larger of this value and `other`, in each lane."""
        return self._select_by_comparison(">", other)

    def reciprocal(self) -> "Value":
        """Return 1 divided by this float32 value."""
        return self.builder.create_constant(FLOAT32, 1.0) / self

    def reduce_sum(self) -> "Value":
        """Return the sum of the lanes."""
        if self.element_type != FLOAT32:
            return self.builder.call("llvm.vector.reduce.add", self.element_type, self)
        start = self.builder.create_constant(FLOAT32, -0.0)
        return self.builder.call("llvm.vector.reduce.fadd", FLOAT32, start, self, flags=["reassoc"])

    def reduce_minimum(self) -> "Value":
        """Return the smallest of the float32 lanes."""
        return self.builder.call("llvm.vector.reduce.fmin", FLOAT32, self, flags=["nnan"])

    def reduce_maximum(self) -> "Value":
        """Return the largest of the float32 lanes."""
        return self.builder.call("llvm.vector.reduce.fmax", FLOAT32, self, flags=["nnan"])

    def broadcast(self) -> "Value":
        """Return a vector with this scalar in every lane. A vector is returned as it is."""
        if self.is_vector:
            return self
        emitter, lane_count = self.builder.emitter, self.builder.lane_count
        undefined = ir.VectorType(self.element_type, lane_count)(ir.Undefined)
        first_lane = emitter.insert_element(undefined, self.llvm_value, INT32(0))
        lane_indices = ir.VectorType(INT32, lane_count)(None)
        return Value(self.builder, emitter.shuffle_vector(first_lane, undefined, lane_indices))

    def to_float(self) -> "Value":
        """Convert signed integers to float32. A float32 value is returned as it is."""
        if self.element_type == FLOAT32:
            return self
        return Value(self.builder, self.builder.emitter.sitofp(self.llvm_value, self._get_type(FLOAT32)))

    def round_to_integer(self) -> "Value":
        """Round a float32 vector to the nearest int32."""
        return self.builder.call("llvm.lrint", self._get_type(INT32), self)

    def truncate(self, element_type: Any) -> "Value":
        """Keep the low bits of each integer, as `element_type`."""
        return Value(self.builder, self.builder.emitter.trunc(self.llvm_value, self._get_type(element_type)))

    def reinterpret(self, element_type: Any) -> "Value":
        """Return the bits of a vector of 32-bit lanes as a vector of `element_type`."""
        vector_type = self.builder.get_vector_type(element_type)
        return Value(self.builder, self.builder.emitter.bitcast(self.llvm_value, vector_type))

    def _get_type(self, element_type: Any) -> Any:
        return ir.VectorType(element_type, self.llvm_value.type.count) if self.is_vector else element_type

    def _match_operands(self, other: Operand) -> tuple[Any, Any]:
        if not isinstance(other, Value):
            other = Value(self.builder, self.element_type(other))
        if self.is_vector or other.is_vector:
            return self.broadcast().llvm_value, other.broadcast().llvm_value
        return self.llvm_value, other.llvm_value

    def _apply_operator(self, instruction: str, other: Operand) -> "Value":
        flags = ["contract"] if self.element_type == FLOAT32 else []  # allows fused multiply-add
        emit = getattr(self.builder.emitter, instruction)
        return Value(self.builder, emit(*self._match_operands(other), flags=flags))

    def _select_by_comparison(self, comparison: str, other: Operand) -> "Value":
        emitter = self.builder.emitter
        compare = emitter.fcmp_ordered if self.element_type == FLOAT32 else emitter.icmp_signed
        operands = self._match_operands(other)
        return Value(self.builder, emitter.select(compare(comparison, *operands), *operands))


@dataclass(frozen=True)
class Pointer:
    """The address of an array. Offsets count elements, and no access is bounds-checked."""

    builder: "KernelBuilder"
    address: Any
    element_type: Any

    def __add__(self, offset: Value | int) -> "Pointer":
        index = offset.llvm_value if isinstance(offset, Value) else INT64(offset)
        address = self.builder.emitter.gep(self.address, [index], source_etype=self.element_type)
        return Pointer(self.builder, address, self.element_type)

    def reinterpret(self, element_type: Any) -> "Pointer":
        """Return the same address as an array of `element_type`."""
        return Pointer(self.builder, self.address, element_type)

    def load(self) -> Value:
        """Read one element."""
        return Value(self.builder, self.builder.emitter.load(self.address, align=1, typ=self.element_type))

    def load_vector(self) -> Value:
        """Read one element for each lane."""
        return self.reinterpret(ir.VectorType(self.element_type, self.builder.lane_count)).load()

    def load_vectors(self, element_count: int) -> list[Value]:
        """Read `element_count` consecutive elements, which must fill whole vectors."""
        return [(self + offset).load_vector() for offset in range(0, element_count, self.builder.lane_count)]

    def store_vectors(self, vectors: Iterable[Value]) -> None:
        """Write `vectors` consecutively."""
        for index, vector in enumerate(vectors):
            (self + index * self.builder.lane_count).store(vector)

    def store(self, value: Value) -> None:
        """Write the scalar or vector `value`."""
        self.builder.emitter.store(value.llvm_value, self.address, align=1)

    def prefetch(self) -> None:
        """Start loading this address into the L2 cache. An invalid address is ignored."""
        is_write, locality, is_data = (self.builder.create_constant(INT32, flag) for flag in (0, 2, 1))
        address = Value(self.builder, self.address)
        self.builder.call("llvm.prefetch", ir.VoidType(), address, is_write, locality, is_data)


class KernelBuilder:
    """Emits the body of one LLVM function."""

    def __init__(self, function: Any, instruction_set: InstructionSet) -> None:
        """Start emitting into the empty `function`, for `instruction_set`."""
        self.instruction_set = instruction_set
        self.lane_count = instruction_set.lane_count
        self.emitter = ir.IRBuilder(function.append_basic_block())

    def get_vector_type(self, element_type: Any) -> Any:
        """Return the type of one vector register that is filled with `element_type`."""
        return ir.VectorType(element_type, self.lane_count * 32 // getattr(element_type, "width", 32))

    def create_constant(self, element_type: Any, number: float) -> Value:
        """Return `number` as a scalar of `element_type`."""
        return Value(self, element_type(number))

    def allocate_array(self, element_type: Any, element_count: int) -> Pointer:
        """Reserve `element_count` elements on the stack. The total must stay under 4 KB for Windows."""
        with self.emitter.goto_entry_block():
            address = self.emitter.alloca(ir.ArrayType(element_type, element_count))
        address.type, address.align = POINTER, 64
        return Pointer(self, address, element_type)

    def create_variable(self, initial_value: Value) -> Pointer:
        """Return a location that a loop can update. LLVM keeps it in a register."""
        variable = self.allocate_array(initial_value.llvm_value.type, 1)
        variable.store(initial_value)
        return variable

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Value]:
        """Repeat the block for each index of `range(start, stop, step)` at run time."""
        zero = self.create_constant(INT64, 0)
        counter, limit = self.create_variable(zero + start), zero + stop
        condition_block, body_block, exit_block = (self.emitter.append_basic_block() for _ in range(3))
        self.emitter.branch(condition_block)
        self.emitter.position_at_end(condition_block)
        index = counter.load()
        is_in_range = self.emitter.icmp_signed("<", index.llvm_value, limit.llvm_value)
        self.emitter.cbranch(is_in_range, body_block, exit_block)
        self.emitter.position_at_end(body_block)
        yield index
        counter.store(index + step)
        self.emitter.branch(condition_block)
        self.emitter.position_at_end(exit_block)

    def call(
        self, intrinsic_name: str, return_type: Any, *arguments: Value, flags: Sequence[str] = ()
    ) -> Value:
        """Call the LLVM intrinsic `intrinsic_name` with fast-math `flags`. A name has one signature."""
        module = self.emitter.module
        llvm_values = [argument.llvm_value for argument in arguments]
        if intrinsic_name not in module.globals:
            ir.Function(
                module, ir.FunctionType(return_type, [value.type for value in llvm_values]), intrinsic_name
            )
        return Value(self, self.emitter.call(module.globals[intrinsic_name], llvm_values, fastmath=flags))
