"""Integer SIMD kernels for x86-64. Python functions describe them, and LLVM compiles them on first use."""
