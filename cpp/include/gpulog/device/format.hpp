// Checks a format in `printf`'s syntax against its arguments while compiling, and refuses only what would print wrong.

namespace gpulog::detail {

class FormatChecker : Checker {
public:
    GPULOG_ANYWHERE_ constexpr FormatChecker(Chars format, const ArgumentType* types, u32 count)
        : Checker(format, count), types_(types) {}

    GPULOG_ANYWHERE_ constexpr Plan check() {
        while (goes_on()) {
            if (take_byte() == '%' && !eat('%')) conversion();
        }
        return finish();
    }

private:
    const ArgumentType* types_;

    /// The number of `1$` and the like, or zero.
    GPULOG_ANYWHERE_ constexpr u32 position() {
        const u32 before = at_, value = number();
        if (value != 0 && eat('$')) return value;
        at_ = before;
        return 0;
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

/// The most bytes to read of a string, given the bits of every argument.
GPULOG_EVERYWHERE_ u32 most_bytes(Use use, const u64* bits) {
    if (use.most_from == 0) return use.most;
    const int precision = int(bits[use.most_from - 1]);
    return precision < 0 ? kUnbounded : u32(precision);
}

/// A site's arguments in this syntax.
template <class S, class... A>
struct PrintfArguments {
    static constexpr Plan kPlan = S::text().kind == site::kKindKernel ? Plan() : plan_for<A...>(S::text().format);

    template <class T>
    static constexpr bool kIsWide =
        Argument<T>::type.code == types::kTypeU64 || Argument<T>::type.code == types::kTypeI64 ||
        Argument<T>::type.code == types::kTypeF64 || Argument<T>::type.code == types::kTypePointer;

    GPULOG_ANYWHERE_ static constexpr u32 count_strings() {
        constexpr Plan plan = kPlan;
        u32 strings = 0;
        for (u32 index = 0; index != smaller<u32>(sizeof...(A), site::kMaxArgs); ++index)
            strings += plan.uses[index].as_string;
        return strings;
    }

    /// A string has one word at hand, where a pointer has two.
    static constexpr u32 kRuns = count_strings(), kWords = (0 + ... + (kIsWide<A> ? 2 : 1)) - kRuns;

    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe(Out& out) {
        constexpr Plan plan = kPlan;
        const u8 codes[] = {Argument<A>::type.code..., 0};
        for (u32 index = 0; index != sizeof...(A); ++index) {
            out.text({"", 0});
            out.number(plan.uses[index].as_string ? types::kTypeCStr : codes[index], 1);
        }
    }

    GPULOG_EVERYWHERE_ static void list(Lister& out, const A&... args) {
        const u64 bits[] = {Argument<A>::bits(args)..., 0};
        list_each(out, bits, typename CountTo<sizeof...(A)>::Type());
    }

private:
    template <u32... index>
    GPULOG_EVERYWHERE_ static void list_each([[maybe_unused]] Lister& out, [[maybe_unused]] const u64* bits,
                                             Indices<index...>) {
        (list_one<index, kIsWide<A>>(out, bits), ...);
    }

    template <u32 index, bool is_wide>
    GPULOG_EVERYWHERE_ static void list_one(Lister& out, const u64* bits) {
        constexpr Use use = kPlan.uses[index];
        if constexpr (use.as_string) {
            out.put_string(bits[index], most_bytes(use, bits));
        } else if constexpr (is_wide) {
            out.put_wide(bits[index]);
        } else {
            out.put(u32(bits[index]));
        }
    }
};

}  // namespace gpulog::detail
