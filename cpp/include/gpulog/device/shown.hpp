// The types that `{}` takes. Each has a *way* of being sent: a struct whose `describe` writes the type's part of a
// descriptor, and whose `list` gives a value's words to a `Lister`.
//
// Here are the ways of numbers, lists and strings. converted.hpp and composites.hpp have the others, and choice.hpp
// picks the way of each type.

namespace gpulog {

/// What `span` returns.
template <class T>
struct Span {
    const T* first;
    detail::u64 length;
};

/// So many elements from `first` on, for `{}` to show as a list. The first ones are copied at the call: up to 1,024.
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
template <class T>
GPULOG_ANYWHERE_ T& some_mutable();

template <class A, class Other>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <class... T>
struct TypeList {};

/// What a way may need of its site, as bits.
enum Need : u32 {
    /// `list` may give fewer words and runs than it has room for.
    kBlanks = 1,
    /// `list` calls a function that may exist only on the host, or only on the device.
    kCallCheck = 2,
    /// `list` keeps a temporary that has a destructor.
    kDestructors = 4,
};

/// The constants that every way has.
template <Look look, u32 words, u32 runs = 0, Element element = Element::none>
struct Traits {
    static constexpr Look kLook = look;
    /// The most that `list` gives a `Lister`.
    static constexpr u32 kWords = words, kRuns = runs;
    /// If its memory can stand in a run, what that is made of.
    static constexpr Element kElement = element;
    /// How deep its composites nest, the bytes of the temporaries that it keeps, and its `Need`s.
    static constexpr u32 kDepth = 0, kRoom = 0, kNeeds = 0;
    /// Whether it has a `convert`, which gives the value to show in place of its own.
    static constexpr bool kIsConverted = false;
    /// The ways of the values that it holds.
    using Parts = TypeList<>;
    /// The function that `list` calls on a value, if it needs `kCallCheck`.
    using Calls = void;
};

GPULOG_ANYWHERE_ constexpr u32 largest() { return 0; }
template <class... Rest>
GPULOG_ANYWHERE_ constexpr u32 largest(u32 first, Rest... rest) {
    ((first = rest > first ? rest : first), ...);
    return first;
}

/// The constants of a way that holds so many `copies` of each `Part`.
template <u64 copies, class... Part>
struct Composite : Traits<((Part::kLook != Look::unknown) && ...) ? Look::composite : Look::unknown,
                          copies*(0 + ... + Part::kWords), copies*(0 + ... + Part::kRuns)> {
    static constexpr u32 kDepth = 1 + largest(Part::kDepth...), kRoom = copies * (0 + ... + Part::kRoom),
                         kNeeds = (0 | ... | Part::kNeeds);
    using Parts = TypeList<Part...>;
};

/// Why a type has no way.
enum class Refusal : u8 { no_way, wide_string, converts_to_nothing };

template <class T, Refusal why = Refusal::no_way>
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
template <class T> struct Unqualified<T&> : Unqualified<T> {};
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
struct Array : Composite<is_run ? 0 : count, Shown<T>> {
    static constexpr u32 kRuns = is_run ? 1 : count * Shown<T>::kRuns;
    static constexpr Element kElement = Shown<T>::kElement;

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

/// A span whose elements can stand in a run.
template <class T, bool is_run = Shown<T>::kElement != Element::none>
struct Slice : Composite<0, Shown<T>> {
    static constexpr u32 kWords = 1, kRuns = 1;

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

/// The stack that any other span may take. The driver reserves it for every thread that the GPU can hold.
[[maybe_unused]] constexpr u32 kSliceBytes = 1024;

template <class Way>
GPULOG_ANYWHERE_ constexpr u32 elements_that_fit() {
    const u32 each = 4 * (Way::kWords + Way::kRuns * Listed::kRun) + Way::kRoom;
    return largest(1, kSliceBytes / largest(4, each));
}

/// Any other span. Its first elements are listed one by one, on the thread's stack.
template <class T>
struct Slice<T, false> : Composite<elements_that_fit<Shown<T>>(), Shown<T>> {
    static constexpr u32 kLimit = elements_that_fit<Shown<T>>();
    static constexpr u32 kWords = 1 + kLimit * Shown<T>::kWords, kNeeds = kBlanks | Shown<T>::kNeeds;

    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeLimitedSlice, 1);
        out.number(kLimit, 4);
        Shown<T>::describe(out);
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, Span<T> span) {
        out.put(u32(smaller<u64>(span.length, kUnbounded)));
        const u32 kept = u32(smaller<u64>(span.length, kLimit));
        GPULOG_ROLLED_
        for (u32 index = 0; index != kept; ++index) Shown<T>::list(out, span.first[index]);
    }
};

// ---- Strings ----

/// A string that ends at a zero byte, or after `most` bytes.
template <u32 most>
struct CString : Traits<Look::string, 1, 1> {
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeCStr, 1);
    }

    /// Its bytes are null for a null pointer.
    GPULOG_EVERYWHERE_ static Chars text(const volatile char* text) {
        const char* const bytes = const_cast<const char*>(text);
        return {bytes, length_of(bytes, most)};
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, const volatile char* text) {
        out.put_string(reinterpret_cast<u64>(text), most);
    }
};

/// A string that knows its length, and so may hold zero bytes.
struct CountedString : Traits<Look::string, 2, 1> {
    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        out.number(types::kTypeCStr, 1);
    }

    /// A run of `Element::string` would end at a zero byte. So the whole words go as a run of words, and the last one
    /// to three bytes as a word at hand.
    GPULOG_EVERYWHERE_ static void list(Lister& out, Chars text) {
        const u32 kept = smaller(text.length, site::kMaxString);
        out.put(text.length);
        out.put_run(reinterpret_cast<u64>(text.bytes), kept / 4, Element::word);
        if (kept % 4 == 0) return;
        u32 last = 0;
        GPULOG_ROLLED_
        for (u32 at = kept; at % 4 != 0; --at) last = last << 8 | u8(text.bytes[at - 1]);
        out.put(last);
    }
};

}  // namespace gpulog::detail
