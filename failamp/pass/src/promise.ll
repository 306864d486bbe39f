; With LTO the pass runs in the linker, and removes this symbol. A link without the pass fails on it.

@failamp_needs_linking_with_stencilguard = external global i8
@failamp.promise = internal constant ptr @failamp_needs_linking_with_stencilguard
@llvm.used = appending global [1 x ptr] [ptr @failamp.promise], section "llvm.metadata"
