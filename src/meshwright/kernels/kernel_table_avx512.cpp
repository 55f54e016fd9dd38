#include <immintrin.h>

#include "meshwright/kernels/kernel_table_inl.h"

namespace meshwright::kernels {
namespace {

// The unmasked forms of some intrinsics draw a false warning from GCC 12. With every lane chosen,
// the masked forms compile to the same instructions.
constexpr __mmask16 kEveryLane = 0xffff;

struct Avx512 : Bf16x16 {
  static Floats multiply_add(Floats sum, Words a, Words b) {
#if defined(__clang__) && __clang_major__ >= 16 && __clang_major__ < 19
    // Clang 16 crashes on the intrinsic, and Clang 19 does not.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
#endif
  }
  static Pairs to_bf16(Floats low, Floats high) {
    return (Pairs)_mm512_cvtne2ps_pbh(high, low);
  }
  static Floats add_product(Floats sum, Floats a, Floats b) {
    return _mm512_fmadd_ps(a, b, sum);
  }
  static Floats sqrt(Floats values) {
    return _mm512_maskz_sqrt_ps(kEveryLane, values);
  }
  static Floats from_fp16(Halves halves) {
    return _mm512_maskz_cvtph_ps(kEveryLane, (__m256i)halves);
  }
  static Halves to_fp16(Floats values) {
    return (Halves)_mm512_maskz_cvtps_ph(kEveryLane, values, _MM_FROUND_TO_NEAREST_INT);
  }
};

}  // namespace

constinit const KernelTable kAvx512Kernels = make_kernel_table<Avx512>();

}  // namespace meshwright::kernels
