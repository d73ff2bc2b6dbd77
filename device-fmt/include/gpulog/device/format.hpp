// Checks a format against its arguments while compiling, and refuses only what would print wrong.

namespace gpulog::detail {

/// Constant text, which need not end with a zero byte.
struct Chars {
    const char* bytes;
    u32 length;
};

enum class Fault : u8 {
    none,
    zero_byte,
    conversion,
    writes,
    wide_string,
    modifier,
    too_wide,
    too_few,
    too_many,
    type,
    star,
    numbering,
    past_limit,
};

/// How a format uses an argument.
struct Use {
    bool taken = false, as_string = false, as_pointer = false;
    /// The most bytes that are read of a string: a constant, or the value of argument `most_from - 1`.
    u32 most = 0, most_from = 0;
};

struct Plan {
    Fault fault = Fault::none;
    /// The argument that is at fault, from one; or zero.
    u32 culprit = 0;
    bool numbered = false;
    Use uses[site::kMaxArgs] = {};
};

constexpr u32 kUnbounded = types::kNullString - 1;

class FormatChecker {
public:
    GPULOG_ANYWHERE_ constexpr FormatChecker(Chars format, const ArgumentType* types, u32 count)
        : format_(format), types_(types), count_(count) {}

    GPULOG_ANYWHERE_ constexpr Plan check() {
        while (at_ < format_.length && plan_.fault == Fault::none) {
            const char next = format_.bytes[at_++];
            refuse_if(next == 0, Fault::zero_byte);
            if (next == '%' && !eat('%')) conversion();
        }
        for (u32 index = 0; index < count_; ++index) refuse_if(!plan_.uses[index].taken, Fault::too_many, index + 1);
        return plan_;
    }

private:
    Chars format_;
    const ArgumentType* types_;
    u32 count_, at_ = 0, next_ = 0;
    Plan plan_;

    /// The place of `wanted` in `set`, plus one; or zero.
    GPULOG_ANYWHERE_ static constexpr u32 find(const char* set, char wanted) {
        for (u32 at = 0; set[at] != 0; ++at) {
            if (set[at] == wanted) return at + 1;
        }
        return 0;
    }

    GPULOG_ANYWHERE_ constexpr void refuse_if(bool wrong, Fault fault, u32 culprit = 0) {
        if (!wrong || plan_.fault != Fault::none) return;
        plan_.fault = fault;
        plan_.culprit = culprit;
    }

    GPULOG_ANYWHERE_ constexpr char peek() const { return at_ < format_.length ? format_.bytes[at_] : '\0'; }

    GPULOG_ANYWHERE_ constexpr bool eat(char wanted) { return peek() == wanted && ++at_ != 0; }

    GPULOG_ANYWHERE_ constexpr u32 number() {
        u32 value = 0;
        for (; peek() >= '0' && peek() <= '9'; ++at_) value = smaller(value * 10 + u32(peek() - '0'), 1u << 16);
        refuse_if(value >> 16 != 0, Fault::too_wide);
        return value;
    }

    /// The number of `1$` and the like, or zero.
    GPULOG_ANYWHERE_ constexpr u32 position() {
        const u32 before = at_, value = number();
        if (value != 0 && eat('$')) return value;
        at_ = before;
        return 0;
    }

    /// The index of the argument at `position` or, with zero, of the next. It means nothing after a fault.
    GPULOG_ANYWHERE_ constexpr u32 take(u32 position) {
        plan_.numbered |= position != 0;
        const u32 index = position != 0 ? position - 1 : next_++;
        refuse_if(plan_.numbered && next_ != 0, Fault::numbering);
        refuse_if(index >= count_, Fault::too_few);
        if (index >= count_) return 0;
        plan_.uses[index].taken = true;
        return index;
    }

    GPULOG_ANYWHERE_ constexpr u32 star() {
        const u32 index = take(position());
        refuse_if(types_[index].sort != Sort::integer, Fault::star, index + 1);
        return index;
    }

    /// The length modifier: `h` stands for `hh` too, and `q` for `ll`.
    GPULOG_ANYWHERE_ constexpr char modifier() {
        if (find("hljztqL", peek()) == 0) return 0;
        const char first = format_.bytes[at_++];
        return (first == 'h' || first == 'l') && eat(first) && first == 'l' ? 'q' : first;
    }

    /// What the conversion takes, or `other` if the modifier does not go with the letter.
    GPULOG_ANYWHERE_ static constexpr Sort wanted(char modifier, char letter) {
        if (find("diuoxXbB", letter)) return find("ljztqL", modifier) ? Sort::long_integer : Sort::integer;
        if (modifier == 'L') return find("csp", letter) ? Sort::other : Sort::long_real;
        if (modifier != 0 && (modifier != 'l' || letter == 'p')) return Sort::other;
        return letter == 'c'   ? Sort::integer
               : letter == 's' ? Sort::string
               : letter == 'p' ? Sort::pointer
                               : Sort::real;
    }

    /// From behind the `%` to behind the letter.
    GPULOG_ANYWHERE_ constexpr void conversion() {
        const u32 numbered = position();
        // Every flag is taken: where C gives one no meaning, the text is still glibc's.
        while (find("-+ #0'", peek()) != 0) ++at_;
        u32 most = kUnbounded, most_from = 0;
        eat('*') ? star() : number();
        if (eat('.')) eat('*') ? most_from = star() + 1 : most = number();
        const char length = modifier(), letter = peek();
        ++at_;
        refuse_if(letter == 'n', Fault::writes);
        refuse_if(find("diuoxXbBcspfFeEgGaA", letter) == 0, Fault::conversion);
        refuse_if(letter == 's' && length == 'l', Fault::wide_string);
        refuse_if(wanted(length, letter) == Sort::other, Fault::modifier);

        const u32 index = take(numbered);
        const Sort sort = types_[index].sort;
        const bool is_pointer = sort == Sort::string || sort == Sort::pointer || sort == Sort::null;
        refuse_if(letter == 'p' ? !is_pointer : sort != wanted(length, letter), Fault::type, index + 1);
        Use& use = plan_.uses[index];
        if (letter == 's') {
            // A numbered string that is shown twice is read as far as either needs.
            const bool again = use.as_string && use.most_from != most_from;
            use.most = use.most > most ? use.most : most;
            use.most_from = again ? 0 : most_from;
        }
        use.as_string |= letter == 's';
        use.as_pointer |= letter == 'p';
        refuse_if(use.as_string && use.as_pointer, Fault::type, index + 1);
    }
};

template <class... A>
GPULOG_ANYWHERE_ constexpr Plan plan_for(Chars format) {
    const ArgumentType types[] = {ArgumentType{Argument<A>::type.sort, Argument<A>::type.code}..., {Sort::other, 0}};
    if (sizeof...(A) > site::kMaxArgs) return {Fault::past_limit};
    return FormatChecker(format, types, sizeof...(A)).check();
}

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

/// A compiler's error names these parameters, and comes once for each set of them: so once for each site.
template <u32 argument_number, class ArgumentsType, Fault fault, class AtSite>
GPULOG_ANYWHERE_ constexpr bool check_format() {
    static_assert(fault != Fault::zero_byte, "gpulog: the format holds a zero byte");
    static_assert(fault != Fault::conversion, "gpulog: the format has an unknown conversion; write %% to show a %");
    static_assert(fault != Fault::writes, "gpulog: %n is refused");
    static_assert(fault != Fault::wide_string, "gpulog: wide strings are refused");
    static_assert(fault != Fault::modifier, "gpulog: a length modifier does not go with its conversion");
    static_assert(fault != Fault::too_wide, "gpulog: a width or a precision is past the limit of 65535");
    static_assert(fault != Fault::too_few, "gpulog: the format needs more arguments");
    static_assert(fault != Fault::too_many, "gpulog: the format leaves an argument unused");
    static_assert(fault != Fault::star, "gpulog: a * in the format needs an int");
    static_assert(fault != Fault::numbering, "gpulog: the format numbers some arguments and not others");
    static_assert(fault != Fault::past_limit, "gpulog: a site takes at most 64 arguments");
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
        GPULOG_IF_IT_IS_(other, "none shows it, so pass a number, a pointer or a C string");
#undef GPULOG_IF_IT_IS_
    }
    return fault == Fault::none;
}

}  // namespace gpulog::detail
