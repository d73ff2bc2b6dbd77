// Checks a format in the syntax of `std::format` against its arguments, while compiling.

namespace gpulog::detail {

class BraceChecker : Checker {
public:
    GPULOG_ANYWHERE_ constexpr BraceChecker(Chars format, const Look* looks, u32 count)
        : Checker(format, count), looks_(looks) {}

    GPULOG_ANYWHERE_ constexpr Plan check() {
        for (u32 index = 0; index != count_; ++index)
            refuse_if(looks_[index] == Look::unknown, Fault::not_shown, index + 1);
        while (goes_on()) {
            const char next = take_byte();
            if (next == '{' && !eat('{')) placeholder();
            refuse_if(next == '}' && !eat('}'), Fault::brace);
        }
        return finish();
    }

private:
    const Look* looks_;

    GPULOG_ANYWHERE_ constexpr u32 argument() { return take(is_digit(peek()) ? number() + 1 : 0); }

    /// A width or a precision.
    GPULOG_ANYWHERE_ constexpr void count() {
        if (!eat('{')) return void(number());
        const u32 index = argument();
        refuse_if(looks_[index] != Look::integer, Fault::count, index + 1);
        refuse_if(!eat('}'), Fault::brace);
    }

    GPULOG_ANYWHERE_ constexpr void fill_and_align() {
        u32 fill = 1;
        while (u8(peek(fill)) >> 6 == 2) ++fill;
        if (find("<^>", peek(fill)) != 0 && find("{}", peek()) == 0) at_ += fill;
        eat_any("<^>");
    }

    GPULOG_ANYWHERE_ static constexpr const char* letters_for(Look look) {
        return look == Look::integer     ? "bBcdoxX"
               : look == Look::character ? "bBcdoxX?"
               : look == Look::boolean   ? "bBdoxXs"
               : look == Look::real      ? "aAeEfFgG"
               : look == Look::string    ? "s?"
               : look == Look::pointer   ? "pP"
                                         : "aAbBcdeEfFgGopPsxX?";
    }

    /// From behind the opening brace to behind the closing one.
    GPULOG_ANYWHERE_ constexpr void placeholder() {
        const u32 index = argument();
        const Look look = looks_[index];
        if (eat(':')) {
            // The standard has one more for each list that the rest is to pass through. Here it always does.
            while (look == Look::composite && eat(':')) {
            }
            fill_and_align();
            eat_any("+- "), eat('#'), eat('0');
            count();
            if (eat('.')) {
                refuse_if(!is_digit(peek()) && peek() != '{', Fault::brace);
                refuse_if(look != Look::real && look != Look::string && look != Look::composite, Fault::precision,
                          index + 1);
                count();
            }
            eat('L');
            if (!eat_any(letters_for(look))) refuse_if(eat_any(letters_for(Look::composite)), Fault::letter, index + 1);
        }
        refuse_if(!eat('}'), Fault::brace);
    }
};

/// A site's arguments in this syntax.
template <class S, class... A>
struct BraceArguments {
    GPULOG_ANYWHERE_ static constexpr Plan make_plan() {
        const Look looks[] = {Look(Shown<A>::kLook)..., Look::unknown};
        if (sizeof...(A) > site::kMaxArgs) return {Fault::past_limit};
        return BraceChecker(S::text().format, looks, sizeof...(A)).check();
    }

    static constexpr Plan kPlan = make_plan();
    static constexpr u32 kWords = (0 + ... + Shown<A>::kWords), kRuns = (0 + ... + Shown<A>::kRuns);

    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe([[maybe_unused]] Out& out) {
        ((out.text({"", 0}), Shown<A>::describe(out)), ...);
    }

    GPULOG_EVERYWHERE_ static void list([[maybe_unused]] Lister& out, const A&... args) {
        (Shown<A>::list(out, args), ...);
    }
};

// ---- From a macro's arguments to a call ----
//
// No one parameter suits every argument: by value an array loses its length, and nvcc refuses a reference to a
// constant of the host's. So a macro puts them behind `Held<>()` with commas between, and each comma takes one.

template <class Before = void, class Last = void>
struct Held {
    Before before;
    Last last;

    template <class To, class... Later>
    GPULOG_EVERYWHERE_ void pass(const Later&... later) const {
        before.template pass<To>(last, later...);
    }
};

template <>
struct Held<> {
    template <class To, class Format, class... A>
    GPULOG_EVERYWHERE_ void pass(const Format&, const A&... args) const {
        To::call(args...);
    }
};

template <class T>
constexpr bool kIsArray = false;
template <class T, decltype(sizeof 0) count>
constexpr bool kIsArray<T[count]> = true;

template <class T>
constexpr bool kByReference = kIsArray<T> || sizeof(T) > 32;

/// An array is seen as a pointer here, and so matches no better than below, where it is more specialised.
template <class Before, class Last, class T, class = typename OnlyIf<!kByReference<T>>::Type>
GPULOG_EVERYWHERE_ Held<Held<Before, Last>, T> operator,(const Held<Before, Last>&before, T next) {
    return {before, next};
}

template <class Before, class Last, class T, decltype(sizeof 0) count>
GPULOG_EVERYWHERE_ Held<Held<Before, Last>, const T (&)[count]> operator,(const Held<Before, Last>&before,
                                                                          const T (&next)[count]) {
    return {before, next};
}

template <class Before, class Last, class T, typename OnlyIf<kByReference<T> && !kIsArray<T>>::Type* = nullptr>
GPULOG_EVERYWHERE_ Held<Held<Before, Last>, const T&> operator,(const Held<Before, Last>&before, const T&next) {
    return {before, next};
}

}  // namespace gpulog::detail
