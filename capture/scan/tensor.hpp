// Reading a tensor's elements on the device: any strides, and the floating-point types that C++ lacks. It includes
// nothing and uses no instruction that came after compute capability 7.0, so the PTX of its users runs on any GPU.

#pragma once

namespace gpulog::tensor {

using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

/// Where a tensor's elements lie. The host fills it, and passes it to a kernel by value.
template <int kMaxRank>
struct Layout {
    /// Of the first element.
    u64 address;
    u32 element_bytes;
    /// At least 1. A scalar has one dimension of size 1.
    u32 rank;
    /// The outermost dimension comes first.
    u64 sizes[kMaxRank];
    /// In elements.
    i64 strides[kMaxRank];

    /// Of the element with this index in row-major order.
    __device__ __forceinline__ u64 address_of(u64 index) const {
        i64 offset = 0;
#pragma unroll 1
        for (u32 dimension = rank - 1; dimension > 0; --dimension) {
            const u64 outer = index / sizes[dimension];
            offset += (index - outer * sizes[dimension]) * strides[dimension];
            index = outer;
        }
        return address + (offset + index * strides[0]) * element_bytes;
    }

    /// That element's bits, if it has 1, 2, 4 or 8 bytes.
    __device__ __forceinline__ u64 bits_of(u64 index) const {
        const u64 at = address_of(index);
        if (element_bytes == 1) return *reinterpret_cast<const unsigned char*>(at);
        if (element_bytes == 2) return *reinterpret_cast<const unsigned short*>(at);
        if (element_bytes == 4) return *reinterpret_cast<const u32*>(at);
        return *reinterpret_cast<const u64*>(at);
    }
};

namespace detail {

__device__ __forceinline__ float nan() { return __uint_as_float(0x7fc00000); }

/// The exact value of a finite number that has a sign, an exponent with this bias, and a mantissa.
template <int kExponentBits, int kMantissaBits, int kBias>
__device__ __forceinline__ float finite(u32 bits) {
    constexpr int kMagnitudeBits = kExponentBits + kMantissaBits;
    const u32 sign = (bits >> kMagnitudeBits & 1) << 31, magnitude = bits & ((1u << kMagnitudeBits) - 1);
    // In a float's fields the number is too small by the difference of the biases, whether it is normal or not.
    return __uint_as_float(sign | magnitude << (23 - kMantissaBits)) * __uint_as_float((254u - kBias) << 23);
}

}  // namespace detail

// Each of these gives the exact value of an element's bits. Don't compile them with `-ftz=true`.

__device__ __forceinline__ float from_bfloat16(u32 bits) { return __uint_as_float(bits << 16); }

__device__ __forceinline__ float from_float16(u32 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(bits)));
    return value;
}

__device__ __forceinline__ float from_float8_e5m2(u32 bits) { return from_float16(bits << 8); }

__device__ __forceinline__ float from_float8_e4m3fn(u32 bits) {
    return (bits & 0x7f) == 0x7f ? detail::nan() : detail::finite<4, 3, 7>(bits);
}

__device__ __forceinline__ float from_float8_e4m3fnuz(u32 bits) {
    return bits == 0x80 ? detail::nan() : detail::finite<4, 3, 8>(bits);
}

__device__ __forceinline__ float from_float8_e5m2fnuz(u32 bits) {
    return bits == 0x80 ? detail::nan() : detail::finite<5, 2, 16>(bits);
}

/// A power of two. The least, 2^-127, is subnormal as a float.
__device__ __forceinline__ float from_float8_e8m0fnu(u32 bits) {
    return bits == 0xff ? detail::nan() : __uint_as_float(bits == 0 ? 1u << 22 : bits << 23);
}

}  // namespace gpulog::tensor
