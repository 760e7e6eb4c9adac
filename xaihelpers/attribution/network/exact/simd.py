"""A numba type for SIMD vectors of 16 floats, with intrinsics for explicit vectorization.

LLVM lowers each operation to the vector instructions of the host CPU. Its auto-vectorizer would
keep running products in memory instead of registers, because the kernel's inner loops are short.

The body of an intrinsic receives numba types, and returns a signature and a code generator.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANE_COUNT = 16
_INDEX_TYPE = ir.IntType(32)
# The type hints of numba's decorator keep the typing context argument, which callers omit.
intrinsic: Any = extending.intrinsic


class SimdType(types.Type):
    """The numba type of ``vector_count`` vectors, each of ``LANE_COUNT`` floats."""

    def __init__(self, dtype: Any, vector_count: int = 1) -> None:
        self.dtype = dtype
        self.vector_count = vector_count
        super().__init__(name=f"Simd({dtype}, {vector_count})")


@register_model(SimdType)
class _SimdModel(models.PrimitiveModel):
    def __init__(self, manager: Any, simd_type: SimdType) -> None:
        element_type = manager.lookup(simd_type.dtype).get_value_type()
        vector_type = ir.VectorType(element_type, LANE_COUNT)
        super().__init__(manager, simd_type, ir.ArrayType(vector_type, simd_type.vector_count))


def _select_lanes(builder: ir.IRBuilder, vector: ir.Value, indices: Sequence[int]) -> ir.Value:
    shuffle_mask = ir.VectorType(_INDEX_TYPE, len(indices))(list(indices))
    return builder.shuffle_vector(vector, vector, shuffle_mask)


def _cast_to_vectors(
    context: Any, builder: ir.IRBuilder, value: ir.Value, value_type: types.Type, dtype: Any
) -> list[ir.Value]:
    """Convert ``value`` to LLVM vectors of ``dtype``. A scalar is broadcast to one vector."""
    vector_type = ir.VectorType(context.get_value_type(dtype), LANE_COUNT)
    if not isinstance(value_type, SimdType):
        scalar = context.cast(builder, value, value_type, dtype)
        vector = builder.insert_element(vector_type(ir.Undefined), scalar, _INDEX_TYPE(0))
        return [_select_lanes(builder, vector, [0] * LANE_COUNT)]
    convert = builder.fptrunc if dtype.bitwidth < value_type.dtype.bitwidth else builder.fpext
    return [convert(vector, vector_type) for vector in cgutils.unpack_tuple(builder, value)]


def _get_row_pointer(
    context: Any, builder: ir.IRBuilder, array_type: types.Array, array: ir.Value, row: ir.Value
) -> ir.Value:
    data_pointer = context.make_array(array_type)(context, builder, array).data
    vector_type = ir.VectorType(context.get_value_type(array_type.dtype), LANE_COUNT)
    return builder.gep(builder.bitcast(data_pointer, vector_type.as_pointer()), [row])


@intrinsic
def load_row(typing_context: Any, array: types.Array, row: types.Integer) -> Any:
    """Load ``array[row]`` as a vector. ``array`` is C-contiguous with ``LANE_COUNT`` columns."""

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        array_value, row_value = args
        pointer = _get_row_pointer(context, builder, array, array_value, row_value)
        return cgutils.pack_array(builder, [builder.load(pointer, align=4)])

    return SimdType(array.dtype)(array, types.intp), generate_code


@intrinsic
def store_row(typing_context: Any, array: types.Array, row: types.Integer, value: Any) -> Any:
    """Store the vector or scalar ``value`` in ``array[row]``, cast to the dtype of ``array``."""

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        array_value, row_value, stored_value = args
        (vector,) = _cast_to_vectors(context, builder, stored_value, value, array.dtype)
        pointer = _get_row_pointer(context, builder, array, array_value, row_value)
        builder.store(vector, pointer, align=4)

    return types.void(array, types.intp, value), generate_code


@intrinsic
def broadcast_like(typing_context: Any, scalars: types.Type, array: types.Array) -> Any:
    """Broadcast a scalar, or each scalar of a tuple, to a vector with the dtype of ``array``."""
    is_tuple = isinstance(scalars, types.BaseTuple)
    scalar_types = getattr(scalars, "types", [scalars])

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        values = cgutils.unpack_tuple(builder, args[0]) if is_tuple else [args[0]]
        vectors = []
        for value, scalar_type in zip(values, scalar_types, strict=True):
            vectors += _cast_to_vectors(context, builder, value, scalar_type, array.dtype)
        return cgutils.pack_array(builder, vectors)

    return SimdType(array.dtype, len(scalar_types))(scalars, array), generate_code


@intrinsic
def sum_vectors(typing_context: Any, operand: SimdType) -> Any:
    """Return the lane-wise sum of the vectors in ``operand``."""

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        vectors = cgutils.unpack_tuple(builder, args[0])
        return cgutils.pack_array(builder, [reduce(builder.fadd, vectors)])

    return SimdType(operand.dtype)(operand), generate_code


@intrinsic
def compute_abs(typing_context: Any, operand: SimdType) -> Any:
    """Return the absolute value of each lane of the single vector ``operand``."""

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        (vector,) = cgutils.unpack_tuple(builder, args[0])
        function_name = f"llvm.fabs.v{LANE_COUNT}f{operand.dtype.bitwidth}"
        function_type = ir.FunctionType(vector.type, [vector.type])
        fabs = cgutils.get_or_insert_function(builder.module, function_type, function_name)
        return cgutils.pack_array(builder, [builder.call(fabs, [vector])])

    return operand(operand), generate_code


def _define_reduction(combine: Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]) -> Any:
    """Return an intrinsic that reduces a vector to a scalar by applying ``combine`` to halves."""

    @intrinsic
    def reduce_lanes(typing_context: Any, operand: SimdType) -> Any:
        def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
            (vector,) = cgutils.unpack_tuple(builder, args[0])
            width = LANE_COUNT
            while width > 1:
                width //= 2
                lower_half = _select_lanes(builder, vector, range(width))
                upper_half = _select_lanes(builder, vector, range(width, 2 * width))
                vector = combine(builder, lower_half, upper_half)
            return builder.extract_element(vector, _INDEX_TYPE(0))

        return operand.dtype(operand), generate_code

    return reduce_lanes


def _emit_maximum(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


sum_lanes = _define_reduction(ir.IRBuilder.fadd)
find_max_lane = _define_reduction(_emit_maximum)


def _define_operators(operators: list[Callable[..., Any]], instruction: str) -> None:
    """Implement ``operators`` with the LLVM ``instruction`` for a ``SimdType`` left operand.

    A scalar or a single vector as the right operand is broadcast. The instructions are emitted
    directly, because ``overload`` would compile a function for each pair of operand types.
    """

    def infer_result_type(left: types.Type, right: types.Type) -> SimdType | None:
        return left if isinstance(left, SimdType) else None

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        left, right = signature.args
        left_value, right_value = args
        right_vectors = _cast_to_vectors(context, builder, right_value, right, left.dtype)
        right_vectors *= left.vector_count // len(right_vectors)
        left_vectors = cgutils.unpack_tuple(builder, left_value)
        emit_instruction = getattr(builder, instruction)
        results = []
        for left_vector, right_vector in zip(left_vectors, right_vectors, strict=True):
            # The "contract" flag allows fused multiply-add, but no reassociation.
            results.append(emit_instruction(left_vector, right_vector, flags=["contract"]))
        return cgutils.pack_array(builder, results)

    for python_operator in operators:
        type_callable(python_operator)(lambda typing_context: infer_result_type)
        lower_builtin(python_operator, SimdType, types.Any)(generate_code)


_define_operators([operator.add, operator.iadd], "fadd")
_define_operators([operator.sub, operator.isub], "fsub")
_define_operators([operator.mul, operator.imul], "fmul")
_define_operators([operator.truediv], "fdiv")
