// The compile errors for a format that does not suit its arguments.

namespace gpulog::detail {

/// The type of argument `number`, from one. For zero it is `void`.
template <u32 number, class... A>
struct Nth {
    using Type = void;
};
template <class First, class... A>
struct Nth<1, First, A...> {
    using Type = First;
};
template <u32 number, class First, class Second, class... A>
struct Nth<number, First, Second, A...> : Nth<number - (number != 0), Second, A...> {};
template <class First, class Second, class... A>
struct Nth<1, First, Second, A...> : Nth<1, First> {};

/// The error names the type that has no way, which may be only a part of the argument.
template <class AtSite, class UnknownType, Refusal why>
GPULOG_ANYWHERE_ constexpr void refuse_type(const Unknown<UnknownType, why>*, TypeList<>) {
    static_assert(why != Refusal::no_way,
                  "gpulog: {} can't show this type. Name its fields with GPULOG_FIELDS(Type, field, ...), or convert "
                  "it with __host__ __device__ auto gpulog_format_as(const Type&); either goes in the type's "
                  "namespace, before this call. For a container, pass gpulog::span(data, size)");
    static_assert(why != Refusal::wide_string, "gpulog: {} shows only strings of char; convert this one to UTF-8");
    static_assert(why != Refusal::converts_to_nothing,
                  "gpulog: gpulog_format_as must return a value of another type, which {} can show");
}

template <class AtSite, class Parts>
GPULOG_ANYWHERE_ constexpr void refuse_type(const void*, Parts);

template <class AtSite, class... Way>
GPULOG_ANYWHERE_ constexpr void refuse_types(TypeList<Way...>) {
    (refuse_type<AtSite>(static_cast<const Way*>(nullptr), typename Way::Parts()), ...);
}

template <class AtSite, class Parts>
GPULOG_ANYWHERE_ constexpr void refuse_type(const void*, Parts) {
    refuse_types<AtSite>(Parts());
}

/// A compiler's error names these parameters, and comes once for each set of them: so once for each site.
template <u32 argument_number, class ArgumentsType, Fault fault, class AtSite>
GPULOG_ANYWHERE_ constexpr bool check_format() {
    static_assert(fault != Fault::zero_byte, "gpulog: the format holds a zero byte");
    static_assert(fault != Fault::conversion, "gpulog: the format has an unknown conversion; write %% to show a %");
    static_assert(fault != Fault::writes, "gpulog: %n is refused");
    static_assert(fault != Fault::wide_string, "gpulog: wide strings are refused");
    static_assert(fault != Fault::modifier, "gpulog: a length modifier is not valid for its conversion");
    static_assert(fault != Fault::too_wide, "gpulog: a width or a precision is past the limit of 65535");
    static_assert(fault != Fault::too_few, "gpulog: the format needs more arguments");
    static_assert(fault != Fault::too_many, "gpulog: the format leaves an argument unused");
    static_assert(fault != Fault::star, "gpulog: a * in the format needs an int");
    static_assert(fault != Fault::numbering, "gpulog: the format numbers some arguments and not others");
    static_assert(fault != Fault::past_limit, "gpulog: a site takes at most 64 arguments");
    static_assert(fault != Fault::brace,
                  "gpulog: the format has a brace that is not part of a placeholder; write {{ or }}");
    static_assert(fault != Fault::letter,
                  "gpulog: a placeholder's type letter does not match its argument; {} matches any");
    static_assert(fault != Fault::precision, "gpulog: only floats and strings take a precision");
    static_assert(fault != Fault::count, "gpulog: a width or a precision needs an integer");
    static_assert(fault != Fault::too_deep, "gpulog: an argument's types nest more than 16 deep");
    if constexpr (fault == Fault::not_shown) refuse_types<AtSite>(TypeList<Shown<ArgumentsType>>());
    if constexpr (fault == Fault::type) {
        constexpr Sort sort = Argument<ArgumentsType>::type.sort;
#define GPULOG_IF_IT_IS_(what, advice) \
    static_assert(sort != Sort::what, "gpulog: an argument's type does not match its conversion: " advice)
        GPULOG_IF_IT_IS_(integer, "write %d, %u, %x or %c");
        GPULOG_IF_IT_IS_(long_integer, "write %ld, %lu or %lx; or for a narrow bit-field, put a + before it");
        GPULOG_IF_IT_IS_(real, "write %f, %e or %g");
        GPULOG_IF_IT_IS_(long_real, "write %Lf, %Le or %Lg");
        GPULOG_IF_IT_IS_(string, "write %s or %p, and pass it twice for both");
        GPULOG_IF_IT_IS_(pointer, "write %p");
        GPULOG_IF_IT_IS_(null, "write %p");
        GPULOG_IF_IT_IS_(other, "no conversion can print it, so pass a number, a pointer or a C string, "
                                "or use GPULOG_PRINT and {}");
#undef GPULOG_IF_IT_IS_
    }
    return fault == Fault::none;
}

}  // namespace gpulog::detail
