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
        if (largest(Shown<A>::kDepth...) > types::kMaxDepth) return {Fault::too_deep};
        return BraceChecker(S::text().format, looks, sizeof...(A)).check();
    }

    static constexpr Plan kPlan = make_plan();
    static constexpr u32 kWords = (0 + ... + Shown<A>::kWords), kRuns = (0 + ... + Shown<A>::kRuns);

    template <class Out>
    GPULOG_ANYWHERE_ static constexpr void describe([[maybe_unused]] Out& out) {
        ((out.text({"", 0}), Shown<A>::describe(out)), ...);
    }

    GPULOG_EVERYWHERE_ static void list([[maybe_unused]] Lister& out, const A&... args) {
        if constexpr (((0 | ... | Shown<A>::kNeeds) & kBlanks) != 0) fill_with_blanks(out);
        (Shown<A>::list(out, args), ...);
    }

private:
    /// The writer sends every word and run of a list. So those that the arguments leave unused must be zeros, which a
    /// reader ignores behind the last argument, and empty runs.
    GPULOG_EVERYWHERE_ static void fill_with_blanks(Lister blanks) {
        for (u32 left = kWords; left != 0; --left) blanks.put(0);
        for (u32 left = kRuns; left != 0; --left) blanks.put_run(0, 0, Element::word);
    }
};

// ---- From a macro's arguments to a call ----
//
// No one parameter suits every argument: by value an array loses its length, and nvcc refuses a reference to a
// constant of the host's. So a macro puts them behind `BeforeFormat()` with commas between, and each comma takes one.

template <class... Way>
GPULOG_ANYWHERE_ constexpr bool needs_a_call_check(TypeList<Way...>) {
    return ((Way::kLook != Look::unknown) && ...) && ((0 | ... | Way::kNeeds) & kCallCheck) != 0;
}

template <class Before = void, class Last = void>
struct Held {
    Before before;
    Last last;

    template <class To, class... Later>
    GPULOG_EVERYWHERE_ void pass(const Later&... later) const {
        before.template pass<To>(last, later...);
    }

    /// The ways of the arguments, and then `Later`.
    template <class... Later>
    using Ways = typename Before::template Ways<Shown<Last>, Later...>;

    /// `check` is `GPULOG_CHECK_CALLS_`.
    template <class Check>
    GPULOG_EVERYWHERE_ const Held& checked_by([[maybe_unused]] Check check) const {
#ifdef GPULOG_ON_DEVICE_
        if constexpr (needs_a_call_check(Ways<>())) {
            if (never()) check_calls(Ways<>(), check);
        }
#endif
        return *this;
    }
};

template <>
struct Held<> {
    template <class... Later>
    using Ways = TypeList<Later...>;

    template <class To, class... A>
    GPULOG_EVERYWHERE_ void pass(const A&... args) const {
        if constexpr (((Shown<A>::kRoom == 0) && ...)) {
            To::call(args...);
        } else {
            To::call(with_room_if_needed(args)...);
        }
    }

    template <class Check>
    GPULOG_EVERYWHERE_ const Held& checked_by(Check) const {
        return *this;
    }
};

/// The first comma drops the format, which the site's type holds already.
struct BeforeFormat {
    GPULOG_EVERYWHERE_ Held<> operator,(const char*) const { return {}; }
};

template <class T>
constexpr bool kIsArray = false;
template <class T, decltype(sizeof 0) count>
constexpr bool kIsArray<T[count]> = true;

#ifdef __clang__
template <class T>
constexpr bool kHasDestructor = !__is_trivially_destructible(T);
#else
template <class T>
constexpr bool kHasDestructor = !__has_trivial_destructor(T);
#endif

/// `__half2` is, although it has a copy constructor. A library's type that has one may have it only on the host.
template <class T, bool = kCopiesTrivially<T> || kIsArray<T>>
constexpr bool kIsCheapToCopy = true;
template <class T>
constexpr bool kIsCheapToCopy<T, false> =
    __is_constructible(T, const T&) && !kHasDestructor<T> && (Shown<T>::kNeeds & kCallCheck) == 0;

template <class T>
constexpr bool kByReference = kIsArray<T> || sizeof(T) > 32 || !kIsCheapToCopy<T>;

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

// A format and its arguments, as the functions take them. Other compilers check calls where the ways make them.
#if defined(__NVCC__) && defined(__CUDACC__) && !defined(__CUDACC_RTC__)
#define GPULOG_HELD_(...) (::gpulog::detail::BeforeFormat(), __VA_ARGS__).checked_by(GPULOG_CHECK_CALLS_)
#else
#define GPULOG_HELD_(...) (::gpulog::detail::BeforeFormat(), __VA_ARGS__)
#endif
