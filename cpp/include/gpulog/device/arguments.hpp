// The types that `printf`'s conversions take.

struct __half;
struct __nv_bfloat16;
struct __hip_bfloat16;
struct hip_bfloat16;

namespace gpulog::detail {

/// What a type is to `printf`, once it is promoted.
enum class Sort : u8 { other, integer, long_integer, real, long_real, string, pointer, null };

struct ArgumentType {
    Sort sort;
    u8 code;
};

GPULOG_ANYWHERE_ constexpr u8 integer_code(u64 bytes, bool is_signed) {
    const int step = bytes == 1 ? 0 : bytes == 2 ? 1 : bytes == 4 ? 2 : 3;
    return u8((is_signed ? types::kTypeI8 : types::kTypeU8) + step);
}

template <class Bits, class T>
GPULOG_EVERYWHERE_ Bits bits_of(const T& value) {
    static_assert(sizeof(Bits) == sizeof(T));
    Bits bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/// Each specialisation has the `type`, the `bits` that travel, and the value that a C library's `printf` takes.
template <class T, class = void>
struct Argument {
    static constexpr ArgumentType type{Sort::other, 0};
};

template <class T, Sort sort, u8 code = integer_code(sizeof(T), T(-1) < T(1))>
struct Integer {
    static constexpr ArgumentType type{sort, code};
    GPULOG_EVERYWHERE_ static u64 bits(T value) { return u64(value); }
    GPULOG_EVERYWHERE_ static auto promoted(T value) { return +value; }
};

// clang-format off
template <> struct Argument<bool> : Integer<bool, Sort::integer, types::kTypeBool> {};
template <> struct Argument<char> : Integer<char, Sort::integer> {};
template <> struct Argument<signed char> : Integer<signed char, Sort::integer> {};
template <> struct Argument<unsigned char> : Integer<unsigned char, Sort::integer> {};
template <> struct Argument<wchar_t> : Integer<wchar_t, Sort::integer> {};
#ifdef __cpp_char8_t
template <> struct Argument<char8_t> : Integer<char8_t, Sort::integer> {};
#endif
template <> struct Argument<char16_t> : Integer<char16_t, Sort::integer> {};
template <> struct Argument<char32_t> : Integer<char32_t, Sort::integer> {};
template <> struct Argument<short> : Integer<short, Sort::integer> {};
template <> struct Argument<unsigned short> : Integer<unsigned short, Sort::integer> {};
template <> struct Argument<int> : Integer<int, Sort::integer> {};
template <> struct Argument<unsigned> : Integer<unsigned, Sort::integer> {};
template <> struct Argument<long> : Integer<long, Sort::long_integer> {};
template <> struct Argument<unsigned long> : Integer<unsigned long, Sort::long_integer> {};
template <> struct Argument<long long> : Integer<long long, Sort::long_integer> {};
template <> struct Argument<unsigned long long> : Integer<unsigned long long, Sort::long_integer> {};
// clang-format on

template <bool>
struct OnlyIf {};
template <>
struct OnlyIf<true> {
    using Type = void;
};

template <class T>
struct Argument<T, typename OnlyIf<__is_enum(T)>::Type> {
    using Number = __underlying_type(T);
    static constexpr ArgumentType type = Argument<Number>::type;
    GPULOG_EVERYWHERE_ static u64 bits(T value) { return u64(value); }
    GPULOG_EVERYWHERE_ static auto promoted(T value) { return Argument<Number>::promoted(bits_of<Number>(value)); }
};

#ifdef __HIP__
/// In older releases of HIP, `threadIdx.x` and its kin are empty objects that convert to a number.
template <class T>
struct Argument<T, decltype(typename OnlyIf<__is_empty(T)>::Type(), void(&T::operator unsigned))> {
    static constexpr ArgumentType type{Sort::integer, types::kTypeU32};
    GPULOG_EVERYWHERE_ static u64 bits(const T& value) { return promoted(value); }
    GPULOG_EVERYWHERE_ static unsigned promoted(const T& value) { return value; }
};
#endif

template <class T, class Sent, class Bits, Sort sort, u8 code>
struct Real {
    static constexpr ArgumentType type{sort, code};
    GPULOG_EVERYWHERE_ static u64 bits(T value) { return bits_of<Bits>(Sent(value)); }
    GPULOG_EVERYWHERE_ static auto promoted(T value) { return value * 1.0; }
};

template <>
struct Argument<float> : Real<float, float, u32, Sort::real, types::kTypeF32> {};
template <>
struct Argument<double> : Real<double, double, u64, Sort::real, types::kTypeF64> {};
template <>
struct Argument<long double> : Real<long double, double, u64, Sort::long_real, types::kTypeF64> {};

/// By its bits alone, since a build may have turned the vendor's conversions off.
template <class T, u8 code>
struct Half {
    static constexpr ArgumentType type{Sort::real, code};
    GPULOG_EVERYWHERE_ static u64 bits(const T& value) { return bits_of<unsigned short>(value); }
    GPULOG_EVERYWHERE_ static double promoted(const T& value) {
        const u32 half = u32(bits(value)), sign = half >> 15 << 31, rest = (half & 0x7fff) << 13;
        if (code == types::kTypeBf16) return bits_of<float>(half << 16);
        if (rest >> 23 == 31) return bits_of<float>(sign | 0x7f800000 | rest);
        if (rest >> 23 == 0) return (sign ? -0x1p-24 : 0x1p-24) * (half & 0x3ff);
        return bits_of<float>(sign | (rest + (112 << 23)));
    }
};

template <>
struct Argument<__half> : Half<__half, types::kTypeF16> {};
template <>
struct Argument<__nv_bfloat16> : Half<__nv_bfloat16, types::kTypeBf16> {};
template <>
struct Argument<__hip_bfloat16> : Half<__hip_bfloat16, types::kTypeBf16> {};
template <>
struct Argument<hip_bfloat16> : Half<hip_bfloat16, types::kTypeBf16> {};
#if defined(__FLT16_MAX__) && !defined(__CUDACC__) && (defined(__HIP__) || !defined(__clang__) || __clang_major__ >= 15)
template <>
struct Argument<_Float16> : Half<_Float16, types::kTypeF16> {};
#endif

template <class T, Sort sort>
struct Pointer {
    static constexpr ArgumentType type{sort, types::kTypePointer};
    GPULOG_EVERYWHERE_ static u64 bits(T value) { return reinterpret_cast<u64>(value); }
    GPULOG_EVERYWHERE_ static const void* promoted(T value) { return reinterpret_cast<const void*>(bits(value)); }
};

GPULOG_ANYWHERE_ constexpr Sort pointer_sort(const volatile char*) { return Sort::string; }
GPULOG_ANYWHERE_ constexpr Sort pointer_sort(const volatile signed char*) { return Sort::string; }
GPULOG_ANYWHERE_ constexpr Sort pointer_sort(const volatile unsigned char*) { return Sort::string; }
GPULOG_ANYWHERE_ constexpr Sort pointer_sort(...) { return Sort::pointer; }

template <class T>
struct Argument<T*> : Pointer<T*, pointer_sort(static_cast<T*>(nullptr))> {};
template <>
struct Argument<decltype(nullptr)> : Pointer<const void*, Sort::null> {};

}  // namespace gpulog::detail
