// What the macros call in host code: the library within `Logger::run`, and otherwise only the C and C++ libraries.

#include <csetjmp>
#include <cstdarg>
#include <cstdlib>

namespace gpulog::detail {

inline gpulog_cpu_thread* cpu_thread() { return gpulog_cpu_current ? gpulog_cpu_current() : nullptr; }

/// Ends a thread of `Logger::run` as a GPU would: no destructor runs, and neither `noexcept` nor `catch` stops it.
[[noreturn]] inline void end_cpu_thread() { std::longjmp(*static_cast<std::jmp_buf*>(cpu_thread()->frame), 1); }

/// Of `GPULOG`, only the level applies outside a launch. A bad value is left for a `Logger` to refuse.
inline u32 level_from_environment() {
    const char* const names[] = {"off", "error", "warn", "info", "debug", "trace"};
    const char* filter = std::getenv("GPULOG");
    std::string terms = ",";
    for (; filter && *filter; ++filter) {
        if (!strchr(" \t\r\n", *filter)) terms += *filter >= 'A' && *filter <= 'Z' ? char(*filter | 0x20) : *filter;
    }
    terms += ',';
    for (u32 level = 0; level <= site::kLevelTrace; ++level) {
        for (const std::string start : {",", ",level="}) {
            if (terms.find(start + names[level] + ',') != terms.npos) return level;
        }
    }
    return site::kLevelInfo;
}

GPULOG_HIDDEN_ inline bool enabled_on_host(u32 level) {
    if (cpu_thread()) {
        bool enabled = false;
        if (!gpulog_cpu_enabled(level, &enabled)) end_cpu_thread();
        return enabled;
    }
    static const u32 most = level_from_environment();
    return level <= most;
}

/// The format was checked while compiling.
inline std::string formatted(const char* format, ...) {
    std::va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    const int length = vsnprintf(nullptr, 0, format, args);
    std::string text(length > 0 ? std::size_t(length) : 0, '\0');
    vsnprintf(text.data(), text.size() + 1, format, again);
    va_end(again);
    va_end(args);
    return text;
}

template <class A>
Value value_on_host(const A& arg, const Use& use, const u64* bits) {
    constexpr Sort sort = Argument<A>::type.sort;
    constexpr u8 code = Argument<A>::type.code;
    if constexpr (sort == Sort::real || sort == Sort::long_real) {
        return double(Argument<A>::promoted(arg));
    } else if constexpr (code >= types::kTypeI8 && code <= types::kTypeI64) {
        return std::int64_t(Argument<A>::bits(arg));
    } else {
        const char* text = reinterpret_cast<const char*>(Argument<A>::bits(arg));
        if (!use.as_string || !text) return std::uint64_t(Argument<A>::bits(arg));
        return std::string(text, String::measure(text, most_bytes(use, bits)).length);
    }
}

/// Hands a site to the library, in a thread of `Logger::run`.
struct Library {
    std::vector<u32> words;
    void put(u32 word) { words.push_back(word); }

    template <class... V>
    static bool send(const u32* entry, const V&... values) {
        Library out;
        (values.encode(out), ...);
        return gpulog_cpu_send(entry, out.words.data(), out.words.size());
    }
};

template <class S, class... A>
void send(const A&... args) {
    if (!Site<S, A...>::template send<Library>(args...)) end_cpu_thread();
}

template <class S, class... A>
void print_on_host(const A&... args) {
    if (cpu_thread()) return send<S>(args...);
    const std::string text = formatted(S::text().format.bytes, Argument<A>::promoted(args)...);
    fwrite(text.data(), 1, text.size(), S::text().level <= site::kLevelWarn ? stderr : stdout);
}

template <class S, class T, class... A>
[[noreturn]] __attribute__((cold, noinline)) void fail_on_host(const A&... args) {
    if (cpu_thread()) {
        send<S>(args...);
        end_cpu_thread();
    }
    const std::string text = formatted(S::text().format.bytes, Argument<A>::promoted(args)...);
    if constexpr (TakesAString<T>::value) {
        using Known = Thrown<T, hash_of(S::text().exception), hash_of(S::text().file)>;
        (void)&Known::entry;
        Known::raise(text.c_str(), text.size());
    } else {
        [[maybe_unused]] const u64 bits[] = {Argument<A>::bits(args)..., 0};
        [[maybe_unused]] constexpr Plan plan = Site<S, A...>::kPlan;
        [[maybe_unused]] u32 index = 0;
        throw_error(Errors::from_host(S::text(), text, {value_on_host(args, plan.uses[index++], bits)...}));
    }
}

#ifndef GPULOG_ON_DEVICE_
template <u32 level, u32 most>
GPULOG_EVERYWHERE_ bool enabled() {
    return level <= most && enabled_on_host(level);
}

GPULOG_EVERYWHERE_ bool block_enabled() { return true; }

template <class S, class... A>
GPULOG_EVERYWHERE_ void print(S, const char*, [[maybe_unused]] A... args) {
    if constexpr (Site<S, A...>::kPrints) print_on_host<S>(args...);
}

template <class S>
GPULOG_EVERYWHERE_ void mark() {
    if (cpu_thread()) send<S>();
}

template <class T, bool, class S, class... A>
[[noreturn]] GPULOG_EVERYWHERE_ void fail(S, const char*, A... args) {
    if constexpr (Site<S, A...>::kAccepted) fail_on_host<S, T>(args...);
    __builtin_unreachable();
}
#endif

}  // namespace gpulog::detail
