// The `Error` of a failure in host code, and the exceptions that `MakeException` makes from an `Error`.

namespace gpulog::detail {

template <class A>
Value value_on_host(const A& arg, const Use& use, const u64* bits) {
    constexpr Sort sort = Argument<A>::type.sort;
    constexpr u8 code = Argument<A>::type.code;
    if constexpr (sort == Sort::other) {
        return {};
    } else if constexpr (sort == Sort::real || sort == Sort::long_real) {
        return double(Argument<A>::promoted(arg));
    } else if constexpr (code >= types::kTypeI8 && code <= types::kTypeI64) {
        return std::int64_t(Argument<A>::bits(arg));
    } else {
        const char* text = reinterpret_cast<const char*>(Argument<A>::bits(arg));
        if (!use.as_string || !text) return std::uint64_t(Argument<A>::bits(arg));
        return std::string(text, length_of(text, most_bytes(use, bits)));
    }
}

template <class A>
Value shown_on_host(const A& arg) {
    if constexpr (Shown<A>::kIsConverted) {
        return shown_on_host(Shown<A>::convert(arg));
    } else if constexpr (Shown<A>::kLook == Look::string) {
        const Chars text = Shown<A>::text(arg);
        return text.bytes ? Value(std::string(text.bytes, text.length)) : Value(std::uint64_t(0));
    } else {
        return value_on_host(arg, Use(), nullptr);
    }
}

template <class T, class = void>
constexpr bool kMakerWorks = false;
template <class T>
constexpr bool kMakerWorks<T, std::void_t<decltype(MakeException<T>::from(std::declval<const Error&>()))>> =
    std::is_same_v<decltype(MakeException<T>::from(std::declval<const Error&>())), T>;

/// Throws the `T` that the user makes from the error, or the error itself.
template <class T>
[[noreturn]] GPULOG_THROWS_ void throw_as(const Error& error) {
#ifdef __cpp_exceptions
    if constexpr (MadeFrom<T>::value == Source::error) {
        static_assert(kMakerWorks<T>,
                      "gpulog: MakeException<T> needs a public member: static T from(const gpulog::Error&)");
        if constexpr (kMakerWorks<T>) throw MakeException<T>::from(error);
    }
#endif
    throw_error(error);
}

template <class T>
[[noreturn]] void throw_made_from(const gpulog_error& error) {
    throw_as<T>(Errors::from_library(error));
}

template <class S, class T, class... A>
[[noreturn]] void throw_error_of(Message<S, T> message, const A&... args) {
    const std::string text(message.text.bytes(), message.text.length());
    if constexpr (S::text().syntax == site::kSyntaxBraces) {
        throw_as<T>(Errors::from_host(S::text(), text, {shown_on_host(args)...}));
    } else {
        [[maybe_unused]] const u64 bits[] = {Argument<A>::bits(args)..., 0};
        [[maybe_unused]] constexpr Plan plan = Site<S, A...>::kPlan;
        [[maybe_unused]] u32 index = 0;
        throw_as<T>(Errors::from_host(S::text(), text, {value_on_host(args, plan.uses[index++], bits)...}));
    }
}

}  // namespace gpulog::detail
