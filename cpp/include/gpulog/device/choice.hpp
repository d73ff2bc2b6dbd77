// Picks the way in which `{}` sends each type.

namespace gpulog::detail {

/// `std::array` and its kin: a template of a type and a count, which can be indexed and holds nothing else.
template <class Whole, class T, u64 count, class = void>
struct IfIndexed : Is<Unknown<Whole>> {};
template <class Whole, class T, u64 count>
struct IfIndexed<Whole, T, count,
                 decltype(typename OnlyIf<sizeof(Whole) == count * sizeof(T)>::Type(), void(some<Whole>()[0]))>
    : Is<Array<T, count>> {};

/// `std::tuple` and its kin: a template of types, each of which `get` returns by its index.
template <class T, u32 count>
GPULOG_ANYWHERE_ constexpr auto choose_tuple() {
    if constexpr (kIsVariant<T> || (count == 0 && !(__is_empty(T) && kSwaps<T>))) {
        return Is<Unknown<T>>();
    } else if constexpr (count == 0) {
        return Is<EmptyTuple>();
    } else {
        return Is<by_index::Tuple<T, typename CountTo<count>::Type>>();
    }
}

// clang-format off
template <class T> struct AsTuple : Is<Unknown<T>> {};
template <template <class...> class Of, class... T>
struct AsTuple<Of<T...>> : decltype(choose_tuple<Of<T...>, sizeof...(T)>()) {};

template <class T> struct AsArray : AsTuple<T> {};
template <template <class, decltype(sizeof 0)> class Of, class T, decltype(sizeof 0) count>
struct AsArray<Of<T, count>> : IfIndexed<Of<T, count>, T, count> {};
template <template <class, int> class Of, class T, int count>
struct AsArray<Of<T, count>> : IfIndexed<Of<T, count>, T, count> {};
// clang-format on

/// For a class that the user has said nothing about.
template <class T>
GPULOG_ANYWHERE_ constexpr auto choose_by_members() {
    if constexpr (kHasX<T> != 0) {
        if constexpr (Vector<T>::is_uniform()) {
            return Is<InRuns<T>>();
        } else {
            return Is<Unknown<T>>();
        }
    } else if constexpr (kIsComplex<T>) {
        return Is<Complex<typename T::value_type>>();
    } else if constexpr (kIsPair<T>) {
        return Is<LibraryPair<T>>();
    } else if constexpr (kIsOptional<T>) {
        return Is<Optional<T>>();
    } else if constexpr (kIsSpan<T>) {
        // Before arrays: a `span<float, 2>` can be indexed too, and is as large as two floats.
        return Is<LibrarySpan<T>>();
    } else if constexpr (kIsString<T>) {
        if constexpr (kSame<typename T::value_type, char>) {
            return Is<LibraryString<T>>();
        } else {
            return Is<Unknown<T, Refusal::wide_string>>();
        }
    } else {
        return AsArray<T>();
    }
}

/// For an enum, a number that `printf` knows too, or a class.
template <class T>
GPULOG_ANYWHERE_ constexpr auto choose_unconverted() {
    constexpr Sort sort = Argument<T>::type.sort;
    [[maybe_unused]] constexpr u8 code = Argument<T>::type.code;
    if constexpr (kHasFields<T>) {
        return Is<Struct<T>>();
    } else if constexpr (sort == Sort::integer && __is_class(T)) {
        return Is<Plain<unsigned, Look::integer, code>>();
    } else if constexpr (sort == Sort::integer || sort == Sort::long_integer) {
        return Is<Plain<T, code == types::kTypeBool ? Look::boolean : Look::integer, code, code >= types::kTypeI8>>();
    } else if constexpr (sort == Sort::real) {
        return Is<Plain<T, Look::real, code>>();
    } else {
        return choose_by_members<T>();
    }
}

/// The user's `gpulog_format_as` comes before any other way.
template <class T>
GPULOG_ANYWHERE_ constexpr auto choose() {
    if constexpr (!__is_class(T) && !__is_union(T) && !__is_enum(T)) {
        return choose_unconverted<T>();
    } else if constexpr (unconverted::kConvertsLocally<T>) {
        return choose_converted<T, T>();
    } else if constexpr (kConvertsGlobally<T>) {
        return choose_converted<T, GpulogGlobally_<T>>();
    } else {
        return choose_unconverted<T>();
    }
}

// clang-format off
template <class T> struct Choice : decltype(choose<T>()) {};
template <> struct Choice<char> : Is<Plain<char, Look::character, types::kTypeChar>> {};
template <> struct Choice<long double> : Is<LongDouble> {};
#if defined(__SIZEOF_INT128__) || defined(__CUDACC_RTC_INT128__)
template <> struct Choice<__int128_t> : Is<Plain<__int128_t, Look::integer, types::kTypeI128>> {};
template <> struct Choice<__uint128_t> : Is<Plain<__uint128_t, Look::integer, types::kTypeU128>> {};
#endif
template <class T> struct Choice<T*> : Is<Address> {};
template <> struct Choice<decltype(nullptr)> : Is<Address> {};
template <> struct Choice<char*> : Is<CString<kUnbounded>> {};
template <> struct Choice<const char*> : Is<CString<kUnbounded>> {};
template <decltype(sizeof 0) count> struct Choice<char[count]> : Is<CString<u32(count)>> {};
template <class T, decltype(sizeof 0) count> struct Choice<T[count]> : Is<Array<T, count>> {};
template <class T> struct Choice<Span<T>> : Is<Slice<T>> {};
template <class T> struct Choice<AsComplex<T>> : Is<Complex<T>> {};
template <class T> struct Choice<WithRoom<T>> : Is<InRoom<T>> {};
// clang-format on

}  // namespace gpulog::detail

// One of the toolkit's narrow floats, with its vectors of two and of four, in which each takes so many `bits`.
// clang-format off
#define GPULOG_NARROW_FLOAT_(One, Two, Four, code, bits)                            \
    struct One; struct Two; struct Four;                                            \
    namespace gpulog::detail {                                                      \
    template <> struct Choice<One> : Is<Plain<One, Look::real, types::code>> {};    \
    template <> struct Choice<Two> : Is<Packed<Two, types::code, 2, bits>> {};      \
    template <> struct Choice<Four> : Is<Packed<Four, types::code, 4, bits>> {};    \
    }
// clang-format on
GPULOG_NARROW_FLOAT_(__nv_fp8_e4m3, __nv_fp8x2_e4m3, __nv_fp8x4_e4m3, kTypeF8E4m3, 8)
GPULOG_NARROW_FLOAT_(__nv_fp8_e5m2, __nv_fp8x2_e5m2, __nv_fp8x4_e5m2, kTypeF8E5m2, 8)
GPULOG_NARROW_FLOAT_(__nv_fp8_e8m0, __nv_fp8x2_e8m0, __nv_fp8x4_e8m0, kTypeF8E8m0, 8)
GPULOG_NARROW_FLOAT_(__nv_fp6_e2m3, __nv_fp6x2_e2m3, __nv_fp6x4_e2m3, kTypeF6E2m3, 8)
GPULOG_NARROW_FLOAT_(__nv_fp6_e3m2, __nv_fp6x2_e3m2, __nv_fp6x4_e3m2, kTypeF6E3m2, 8)
GPULOG_NARROW_FLOAT_(__nv_fp4_e2m1, __nv_fp4x2_e2m1, __nv_fp4x4_e2m1, kTypeF4E2m1, 4)
#undef GPULOG_NARROW_FLOAT_
