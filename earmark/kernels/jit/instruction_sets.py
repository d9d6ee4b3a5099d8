"""The instruction sets that kernels are compiled for."""

from dataclasses import dataclass

from earmark.kernels.device import get_cpu_features


@dataclass(frozen=True)
class InstructionSet:
    """A compilation target, and the tile of a matrix product that fits in its vector registers."""

    name: str
    llvm_cpu: str
    lane_count: int  # 32-bit lanes per vector
    tile_rows: int
    tile_vectors: int
    has_vnni: bool = False

    @property
    def tile_columns(self) -> int:
        """The width of a tile, and of a panel of packed weights."""
        return self.tile_vectors * self.lane_count


AVX2 = InstructionSet("avx2", "x86-64-v3", lane_count=8, tile_rows=4, tile_vectors=2)
AVX512 = InstructionSet("avx512", "x86-64-v4", lane_count=16, tile_rows=5, tile_vectors=4)
AVX512_VNNI = InstructionSet(
    "avx512-vnni", "x86-64-v4", lane_count=16, tile_rows=6, tile_vectors=4, has_vnni=True
)


def get_instruction_set() -> InstructionSet:
    """Return the best instruction set of this CPU, which must have at least AVX2."""
    features = get_cpu_features()
    if features.has_vnni:
        return AVX512_VNNI
    return AVX512 if features.has_avx512 else AVX2
