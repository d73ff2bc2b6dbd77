// The ways of types that hold other values: vectors, the structs of `GPULOG_FIELDS`, and the standard library's types.

namespace gpulog {

/// What `as_complex` returns.
template <class T>
struct AsComplex {
    T parts[2];
};

/// For `{}` to show a `cuComplex` or its kin as a complex number. Their types are `float2` and `double2`, which it
/// shows as vectors.
template <class Vector>
GPULOG_EVERYWHERE_ AsComplex<decltype(Vector::x)> as_complex(const Vector& number) {
    static_assert(sizeof number == 2 * sizeof number.x,
                  "gpulog: as_complex needs a vector of two elements, such as cuComplex");
    return {{number.x, number.y}};
}

}  // namespace gpulog

namespace gpulog::detail {

// ---- Vectors ----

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
struct Vector : Composite<count, Shown<Part>> {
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

template <class T>
struct InRuns : Vector<T> {
    static constexpr Element kElement = Vector<T>::element();
};

/// `__nv_fp8x2_e4m3` and its kin: `count` floats of the type `code` in one integer, the first in its lowest `bits`.
template <class T, u8 code, u32 count, u32 bits, class Part = Plain<u8, Look::real, code>>
struct Packed : Composite<count, Part> {
    static constexpr Element kElement = bits == 8 ? Element::unsigned_byte : Element::none;

    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeTuple | count << 8, 2);
        for (u32 index = 0; index != count; ++index) Part::describe(out);
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, const T& value) {
        u32 all = 0;
        memcpy(&all, &value, sizeof value);
        for (u32 index = 0; index != count; ++index) out.put((all >> index * bits) % (1 << bits));
    }
};

// ---- Structs ----

template <class... Way>
struct Fields : Composite<1, Way...> {
    /// `names` are as the macro's caller wrote them, with commas between.
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe_fields(Out& out, Chars names) {
        out.number(sizeof...(Way), 1);
        ((out.text(take_name(names)), Way::describe(out)), ...);
    }

    GPULOG_ANYWHERE_ static constexpr Chars take_name(Chars& names) {
        while (*names.bytes == ',' || *names.bytes == ' ') ++names.bytes;
        Chars name{names.bytes, 0};
        while (*names.bytes != ',' && *names.bytes != ' ' && *names.bytes != 0) ++names.bytes, ++name.length;
        return name;
    }
};

/// What the function of `GPULOG_FIELDS` returns, so that its type tells the names and the types of the fields.
template <class Names, class... Field>
struct FieldTypes {};

/// It is compiled even for a struct that nothing prints, whose fields may have no way.
template <class Names, class... Field>
GPULOG_EVERYWHERE_ FieldTypes<Names, Field...> list_fields([[maybe_unused]] Lister& out,
                                                           [[maybe_unused]] Field&&... fields) {
    if constexpr (((ShownResult<Field>::kLook != Look::unknown) && ...)) {
        (ShownResult<Field>::list(out, static_cast<Field&&>(fields)), ...);
    }
    return {};
}

/// `Pair` of `(Pair<A, B>)`. A template's parameters are left out, since they are spelled as its definition has them.
GPULOG_ANYWHERE_ constexpr Chars bare_name(Chars type) {
    const char *first = type.bytes, *const last = type.bytes + type.length;
    while (*first == '(' || *first == ' ') ++first;
    const char* end = first;
    while (end != last && *end != '<' && *end != ')') ++end;
    while (end != first && end[-1] == ' ') --end;
    return {first, u32(end - first)};
}

/// Whether the names of the fields begin with the end of a type, which the preprocessor has split at a comma.
GPULOG_ANYWHERE_ constexpr bool closes_a_template(Chars names) {
    for (u32 at = 1; at < names.length && names.bytes[at] != '<' && names.bytes[at] != '('; ++at) {
        if (names.bytes[at] == '>' && names.bytes[at - 1] != '-') return true;
    }
    return false;
}

template <class T, class Described = decltype(gpulog_fields_(some<T>(), some_mutable<Lister>()))>
struct Struct;

template <class T, class Names, class... Field>
struct Struct<T, FieldTypes<Names, Field...>> : Fields<ShownResult<Field>...> {
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeStruct, 1);
        out.text(bare_name(Names::type()));
        Struct::describe_fields(out, Names::fields());
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, const T& value) { gpulog_fields_(value, out); }
};

template <class T, class = void>
constexpr bool kHasFields = false;
template <class T>
constexpr bool kHasFields<T, decltype(void(gpulog_fields_(some<T>(), some_mutable<Lister>())))> = true;

// ---- The standard library's types ----
//
// Each is known by its members and not by its name, so no library's header is included or declared here. That also
// covers `std`, `cuda::std` and Thrust alike, whatever inline namespaces their versions have.

/// Whether `T` has all of these types and expressions.
#define GPULOG_IS_(Name, ...)        \
    template <class T, class = void> \
    constexpr bool Name = false;     \
    template <class T>               \
    constexpr bool Name<T, decltype(__VA_ARGS__, void())> = true;
GPULOG_IS_(kIsComplex, typename OnlyIf<sizeof(T) == 2 * sizeof(typename T::value_type)>::Type(),
           void(some_mutable<T>().real(some<T>().imag())))
GPULOG_IS_(kIsPair, void(sizeof(Is<typename T::first_type>)), void(some<T>().first), void(some<T>().second))
GPULOG_IS_(kIsOptional, void(some<T>().has_value()), void(*some<T>()), void(some_mutable<T>().reset()))
GPULOG_IS_(kIsSpan, void(T::extent), void(some<T>().size_bytes()),
           void(static_cast<const volatile typename T::element_type*>(some<T>().data())))
GPULOG_IS_(kIsString, void(sizeof(Is<typename T::traits_type>)), void(some<T>().size()),
           void(static_cast<const typename T::value_type*>(some<T>().data())))
GPULOG_IS_(kIsVariant, void(some<T>().valueless_by_exception()))
GPULOG_IS_(kSwaps, void(some_mutable<T>().swap(some_mutable<T>())))
#undef GPULOG_IS_

/// It is read as an array of two, as the standard allows, so device code can show a `std::complex` too.
template <class Part>
struct Complex : Composite<2, Shown<Part>> {
    static constexpr Element kElement = Shown<Part>::kElement;

    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeComplex, 1);
        Shown<Part>::describe(out);
    }

    template <class Whole>
    GPULOG_EVERYWHERE_ static void list(Lister& out, const Whole& number) {
        Array<Part, 2, false>::list(out, number);
    }
};

template <class... Way>
struct TupleOf : Composite<1, Way...> {
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeTuple | sizeof...(Way) << 8, 2);
        (Way::describe(out), ...);
    }
};

template <class T, class First = Shown<decltype(T::first)>, class Second = Shown<decltype(T::second)>>
struct LibraryPair : TupleOf<First, Second> {
    GPULOG_EVERYWHERE_ static void list(Lister& out, const T& pair) {
        First::list(out, pair.first);
        Second::list(out, pair.second);
    }
};

namespace by_index {

/// Before C++20, `get<0>(tuple)` finds the library's function only if some template of that name is in sight.
template <class Unused>
GPULOG_ANYWHERE_ void get(Is<Unused>);

template <u32 index, class T>
using Field = decltype(get<index>(some<T>()));

/// `Numbers` are the `Indices` of its fields.
template <class T, class Numbers, class = void>
struct Tuple : Unknown<T> {};

template <class T, u32... index>
struct Tuple<T, Indices<index...>, decltype(void(TypeList<Field<index, T>...>()))>
    : TupleOf<ShownResult<Field<index, T>>...> {
    static constexpr u32 kNeeds = (kCallCheck | ... | ShownResult<Field<index, T>>::kNeeds);
    using Calls = CallOn<Call::get, T>;

    GPULOG_ON_EITHER_SIDE_
    GPULOG_EVERYWHERE_ static void list(Lister& out, const T& tuple) {
        (ShownResult<Field<index, T>>::list(out, get<index>(tuple)), ...);
    }
};

}  // namespace by_index

struct EmptyTuple : TupleOf<> {
    template <class T>
    GPULOG_EVERYWHERE_ static void list(Lister&, const T&) {}
};

template <class T, class Way = ShownResult<decltype(*some<T>())>>
struct Optional : Composite<1, Way> {
    static constexpr u32 kWords = 1 + Way::kWords, kNeeds = kBlanks | kCallCheck | Way::kNeeds;
    using Calls = CallOn<Call::has_value, T>;

    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeOption, 1);
        Way::describe(out);
    }

    GPULOG_ON_EITHER_SIDE_
    GPULOG_EVERYWHERE_ static void list(Lister& out, const T& optional) {
        const bool has_value = optional.has_value();
        out.put(has_value);
        if (has_value) Way::list(out, *optional);
    }
};

template <class T, class Item = typename T::element_type>
struct LibrarySpan : Slice<Item> {
    static constexpr u32 kNeeds = kCallCheck | Slice<Item>::kNeeds;
    using Calls = CallOn<Call::size, T>;

    GPULOG_ON_EITHER_SIDE_
    GPULOG_EVERYWHERE_ static void list(Lister& out, const T& span) {
        Slice<Item>::list(out, {span.data(), span.size()});
    }
};

/// `string_view` and `string`.
template <class T>
struct LibraryString : CountedString {
    static constexpr u32 kNeeds = kBlanks | kCallCheck;
    using Calls = CallOn<Call::size, T>;

    /// An empty view may have a null pointer, and is no null string.
    GPULOG_ON_EITHER_SIDE_
    GPULOG_EVERYWHERE_ static Chars text(const T& string) {
        return {string.size() != 0 ? string.data() : "", u32(smaller<u64>(string.size(), kUnbounded))};
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, const T& string) { CountedString::list(out, text(string)); }
};

}  // namespace gpulog::detail
