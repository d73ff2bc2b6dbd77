// The types that `{}` takes: how each is described, and its words.

struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

namespace gpulog {

/// What `span` returns.
template <class T>
struct Span {
    const T* first;
    detail::u64 length;
};

/// So many elements from `first` on, for `{}` to show as a list. The first 1,024 are copied at the call.
template <class T, class Length>
GPULOG_EVERYWHERE_ Span<T> span(const T* first, Length length) {
    return {first, length > Length() ? detail::u64(length) : 0};
}

}  // namespace gpulog

namespace gpulog::detail {

/// What a type is to a placeholder.
enum class Look : u8 { unknown, integer, character, boolean, real, string, pointer, composite };

/// Only declared, for `decltype`.
template <class T>
GPULOG_ANYWHERE_ const T& some();

template <class A, class Other>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

/// Each way of sending a type has these, with `describe`, which writes its part of a descriptor, and `list`.
template <Look look, u32 words, u32 runs = 0, Element element = Element::none>
struct Traits {
    static constexpr Look kLook = look;
    /// What `list` gives a `Lister`.
    static constexpr u32 kWords = words, kRuns = runs;
    /// If its memory can stand in a run, what that is made of.
    static constexpr Element kElement = element;
};

struct Unknown : Traits<Look::unknown, 0> {};

/// A type that is one code in a descriptor, and whose bytes are its bits.
template <class T, Look look, u8 code, bool is_signed = false>
struct Plain : Traits<look, (sizeof(T) + 3) / 4, 0,
                      sizeof(T) >= 4   ? Element::word
                      : sizeof(T) == 2 ? (is_signed ? Element::signed_half : Element::unsigned_half)
                                       : (is_signed ? Element::signed_byte : Element::unsigned_byte)> {
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(code, 1);
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, T value) {
        u32 words[(sizeof(T) + 3) / 4] = {};
        memcpy(words, &value, sizeof value);
        if constexpr (is_signed && sizeof(T) < 4) words[0] = u32(int(value));
        for (const u32 word : words) out.put(word);
    }
};

template <class T>
struct Is {
    using Type = T;
};

// clang-format off
template <class T> struct Unqualified : Is<T> {};
template <class T> struct Unqualified<const T> : Is<T> {};
template <class T> struct Unqualified<volatile T> : Is<T> {};
template <class T> struct Unqualified<const volatile T> : Is<T> {};
// clang-format on

template <class T>
struct Choice;

/// How `T` is sent.
template <class T>
using Shown = typename Choice<typename Unqualified<T>::Type>::Type;

struct Address : Plain<u64, Look::pointer, types::kTypePointer> {
    template <class T>
    GPULOG_EVERYWHERE_ static void list(Lister& out, T pointer) {
        out.put_wide(reinterpret_cast<u64>(pointer));
    }
};

/// It is sent as a `double`, and so can't stand in a run.
struct LongDouble : Plain<double, Look::real, types::kTypeF64> {
    static constexpr Element kElement = Element::none;
};

// ---- Lists ----

/// The elements of a run that one `T` takes.
template <class T>
constexpr u32 kElementsOf = Shown<T>::kElement == Element::word          ? sizeof(T) / 4
                            : Shown<T>::kElement <= Element::signed_half ? sizeof(T) / 2
                                                                         : sizeof(T);

/// An array of more words than this is not copied to the thread's stack, if it can stand in a run.
constexpr u32 kMostCopied = 64;

template <class T, u64 count,
          bool is_run = Shown<T>::kElement != Element::none && (count * Shown<T>::kWords > kMostCopied)>
struct Array : Traits<Shown<T>::kLook == Look::unknown ? Look::unknown : Look::composite,
                      is_run ? 0 : count * Shown<T>::kWords, is_run ? 1 : count * Shown<T>::kRuns, Shown<T>::kElement> {
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeArray, 1);
        out.number(u32(count), 4);
        Shown<T>::describe(out);
    }

    /// `array` is anything that holds only the elements.
    template <class Whole>
    GPULOG_EVERYWHERE_ static void list(Lister& out, const Whole& array) {
        const auto* const first =
            static_cast<const T*>(const_cast<const void*>(static_cast<const volatile void*>(&array)));
        if constexpr (is_run) {
            out.put_run(reinterpret_cast<u64>(first), u32(count) * kElementsOf<T>, Shown<T>::kElement);
        } else {
            for (u32 index = 0; index != count; ++index) Shown<T>::list(out, first[index]);
        }
    }
};

template <class T>
struct Slice : Traits<Shown<T>::kElement == Element::none ? Look::unknown : Look::composite, 1, 1> {
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeSlice, 1);
        Shown<T>::describe(out);
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, Span<T> span) {
        out.put(u32(smaller<u64>(span.length, kUnbounded)));
        const u32 kept = u32(smaller<u64>(span.length, site::kMaxSlice));
        out.put_run(reinterpret_cast<u64>(span.first), kept * kElementsOf<T>, Shown<T>::kElement);
    }
};

template <u32 most>
struct CString : Traits<Look::string, 1, 1> {
    static constexpr u32 kMost = most;

    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeCStr, 1);
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, const volatile char* text) {
        out.put_string(reinterpret_cast<u64>(text), most);
    }
};

// ---- Structs ----

/// Whether `T` has a member of that name.
#define GPULOG_HAS_(Name, member)    \
    template <class T, class = void> \
    constexpr u32 Name = 0;          \
    template <class T>               \
    constexpr u32 Name<T, decltype(void(sizeof(some<T>().member)))> = 1;
GPULOG_HAS_(kHasX, x)
GPULOG_HAS_(kHasY, y)
GPULOG_HAS_(kHasZ, z)
GPULOG_HAS_(kHasW, w)
#undef GPULOG_HAS_

/// `float3` and its kin: up to four members of one type, from `x` on, and nothing else.
template <class T, class Part = decltype(T::x), u32 count = 1 + kHasY<T>*(1 + kHasZ<T> * (1 + kHasW<T>))>
struct Vector : Traits<Shown<Part>::kLook == Look::unknown ? Look::unknown : Look::composite,
                       count * Shown<Part>::kWords, count * Shown<Part>::kRuns> {
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeTuple | count << 8, 2);
        for (u32 index = 0; index != count; ++index) Shown<Part>::describe(out);
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, const T& value) {
        Shown<Part>::list(out, value.x);
        if constexpr (count > 1) Shown<Part>::list(out, value.y);
        if constexpr (count > 2) Shown<Part>::list(out, value.z);
        if constexpr (count > 3) Shown<Part>::list(out, value.w);
    }

    GPULOG_ANYWHERE_ static constexpr bool is_uniform() {
        bool same = sizeof(T) == count * sizeof(Part);
        if constexpr (count > 1) same &= kSame<decltype(T::y), Part>;
        if constexpr (count > 2) same &= kSame<decltype(T::z), Part>;
        if constexpr (count > 3) same &= kSame<decltype(T::w), Part>;
        return same;
    }

    /// In a run the members come in the order of their places, which has to be that of their names.
    GPULOG_ANYWHERE_ static constexpr Element element() {
        if constexpr (__is_standard_layout(T)) {
            bool in_order = __builtin_offsetof(T, x) == 0;
            if constexpr (count > 2) in_order &= __builtin_offsetof(T, y) == sizeof(Part);
            if constexpr (count > 3) in_order &= __builtin_offsetof(T, z) == 2 * sizeof(Part);
            if (in_order) return Shown<Part>::kElement;
        }
        return Element::none;
    }
};

/// What `GPULOG_FIELDS` makes of a value. `with` calls its argument with the fields.
template <class Names, class With>
struct Named {
    using Spelled = Names;
    With with;
};

template <class Names, class With>
GPULOG_EVERYWHERE_ Named<Names, With> named(With with) {
    return {with};
}

template <class... Field>
struct Fields : Traits<((Shown<Field>::kLook != Look::unknown) && ...) ? Look::composite : Look::unknown,
                       (0 + ... + Shown<Field>::kWords), (0 + ... + Shown<Field>::kRuns)> {
    /// `names` are as the macro's caller wrote them, with commas between.
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe_fields(Out& out, Chars names) {
        out.number(sizeof...(Field), 1);
        ((out.text(take_name(names)), Shown<Field>::describe(out)), ...);
    }

    GPULOG_ANYWHERE_ static constexpr Chars take_name(Chars& names) {
        while (*names.bytes == ',' || *names.bytes == ' ') ++names.bytes;
        Chars name{names.bytes, 0};
        while (*names.bytes != ',' && *names.bytes != ' ' && *names.bytes != 0) ++names.bytes, ++name.length;
        return name;
    }
};

struct TypesOfFields {
    template <class... Field>
    GPULOG_EVERYWHERE_ Fields<Field...> operator()(const Field&...) const {
        return {};
    }
};

struct ListFields {
    Lister& out;

    template <class... Field>
    GPULOG_EVERYWHERE_ void operator()(const Field&... fields) const {
        (Shown<Field>::list(out, fields), ...);
    }
};

template <class T, class Described = decltype(gpulog_fields_(some<T>()))>
struct Struct : decltype(some<Described>().with(TypesOfFields())) {
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeStruct, 1);
        // Without a template's parameters, which are spelled as its definition has them.
        Chars name{Described::Spelled::type().bytes, 0};
        while (name.bytes[name.length] != 0 && name.bytes[name.length] != '<') ++name.length;
        out.text(name);
        Struct::describe_fields(out, Described::Spelled::fields());
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, const T& value) { gpulog_fields_(value).with(ListFields{out}); }
};

template <class T, class = void>
constexpr bool kHasFields = false;
template <class T>
constexpr bool kHasFields<T, decltype(void(gpulog_fields_(some<T>())))> = true;

// ---- Which is which ----

template <class T>
struct InRuns : Vector<T> {
    static constexpr Element kElement = Vector<T>::element();
};

/// `std::array` and its kin: a template of a type and a count, which can be indexed and holds nothing else.
template <class Whole, class T, u64 count, class = void>
struct IfIndexed : Is<Unknown> {};
template <class Whole, class T, u64 count>
struct IfIndexed<Whole, T, count,
                 decltype(typename OnlyIf<sizeof(Whole) == count * sizeof(T)>::Type(), void(some<Whole>()[0]))>
    : Is<Array<T, count>> {};

// clang-format off
template <class T> struct AsArray : Is<Unknown> {};
template <template <class, decltype(sizeof 0)> class Of, class T, decltype(sizeof 0) count>
struct AsArray<Of<T, count>> : IfIndexed<Of<T, count>, T, count> {};
template <template <class, int> class Of, class T, int count>
struct AsArray<Of<T, count>> : IfIndexed<Of<T, count>, T, count> {};
// clang-format on

/// For an enum, a number that `printf` knows too, or a class.
template <class T>
GPULOG_ANYWHERE_ constexpr auto choose() {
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
    } else if constexpr (kHasX<T> == 0) {
        return AsArray<T>();
    } else if constexpr (Vector<T>::is_uniform()) {
        return Is<InRuns<T>>();
    } else {
        return Is<Unknown>();
    }
}

// clang-format off
template <class T> struct Choice : decltype(choose<T>()) {};
template <> struct Choice<char> : Is<Plain<char, Look::character, types::kTypeChar>> {};
template <> struct Choice<long double> : Is<LongDouble> {};
template <> struct Choice<__nv_fp8_e4m3> : Is<Plain<__nv_fp8_e4m3, Look::real, types::kTypeF8E4m3>> {};
template <> struct Choice<__nv_fp8_e5m2> : Is<Plain<__nv_fp8_e5m2, Look::real, types::kTypeF8E5m2>> {};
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
// clang-format on

}  // namespace gpulog::detail
