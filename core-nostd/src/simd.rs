//! Choosing vector instructions at run time.

/// Without vectors, loops that are written for them would cost a firmware image space for no speed.
pub(crate) const HAS_VECTORS: bool =
    cfg!(any(target_feature = "sse2", target_feature = "neon", target_arch = "powerpc64"));

/// Runs `kernel` compiled for the best vectors that this CPU has. The x86-64 baseline has narrow
/// vectors and no byte shuffle, which makes a swap several times slower than a copy.
#[inline(always)]
pub(crate) fn vectorised<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(all(feature = "cpu-detection", target_arch = "x86_64"))]
    {
        use fearless_simd::{Level, Simd};
        let level = Level::new();
        if let Some(avx512) = level.as_avx512() {
            return avx512.vectorize(kernel);
        }
        if let Some(avx2) = level.as_avx2() {
            return avx2.vectorize(kernel);
        }
    }
    kernel()
}
