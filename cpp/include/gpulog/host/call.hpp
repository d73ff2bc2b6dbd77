// What the macros call in host code: the library within `Logger::run`, and otherwise only the C and C++ libraries.

#include <csetjmp>
#include <cstdarg>
#include <cstdlib>

namespace gpulog::detail {

inline gpulog_cpu_thread* cpu_thread() { return gpulog_cpu_current ? gpulog_cpu_current() : nullptr; }

/// Ends a thread of `Logger::run` as a GPU would: no destructor runs, and neither `noexcept` nor `catch` stops it.
[[noreturn]] inline void end_cpu_thread() { std::longjmp(*static_cast<std::jmp_buf*>(cpu_thread()->frame), 1); }

/// Whether the term from `term` to `end` is `wanted`, but for case and white space.
inline bool term_is(const char* term, const char* end, const char* prefix, const char* wanted) {
    for (; term != end; ++term) {
        const char*& next = *prefix ? prefix : wanted;
        if (!strchr(" \t\r\n", *term) && (*term >= 'A' && *term <= 'Z' ? *term | 0x20 : *term) != *next++) return false;
    }
    return *wanted == 0;
}

/// Of `GPULOG`, only the level applies outside a launch. A bad value is left for a `Logger` to refuse.
inline u32 level_from_environment() {
    const char* const names[] = {"off", "error", "warn", "info", "debug", "trace"};
    for (u32 level = 0; level <= site::kLevelTrace; ++level) {
        for (const char* term = std::getenv("GPULOG"); term && *term;) {
            const char* const end = term + strcspn(term, ",");
            if (term_is(term, end, "", names[level]) || term_is(term, end, "level=", names[level])) return level;
            term = *end ? end + 1 : end;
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

/// Memory from the heap. The standard containers are slow to compile.
template <class T>
class Owned {
public:
    /// With a zero behind them.
    explicit Owned(std::size_t length) : bytes_(new T[length + 1]()), length_(length) {}
    Owned(Owned&& other) : bytes_(other.bytes_), length_(other.length_) { other.bytes_ = nullptr; }
    ~Owned() { delete[] bytes_; }

    T* bytes() const { return bytes_; }
    std::size_t length() const { return length_; }

private:
    T* bytes_;
    std::size_t length_;
};

/// The format was checked while compiling.
inline Owned<char> printf_text(const char* format, ...) {
    std::va_list args, again;
    va_start(args, format);
    va_copy(again, args);
    const int length = vsnprintf(nullptr, 0, format, args);
    Owned<char> text(length > 0 ? std::size_t(length) : 0);
    vsnprintf(text.bytes(), text.length() + 1, format, again);
    va_end(again);
    va_end(args);
    return text;
}

template <class V>
Owned<u32> words_of(const V& message) {
    settle(message);
    Owned<u32> words(message.words());
    Lister out(nullptr, words.bytes());
    message.encode(out);
    return words;
}

/// Has the library make a message's text.
struct Formatting {
    template <class V>
    static Owned<char> send(const u32* entry, const V& message) {
        const Owned<u32> words = words_of(message);
        Owned<char> text(gpulog_format(entry, words.bytes(), words.length(), nullptr, 0));
        gpulog_format(entry, words.bytes(), words.length(), text.bytes(), text.length());
        return text;
    }
};

/// Without an assertion's condition.
template <class S, class... A>
Owned<char> text_on_host(const A&... args) {
    if constexpr (Site<S, A...>::kHasBraces) {
        if (gpulog_format) return Site<S, A...>::template send<Formatting>(args...);
        const char* const advice = sizeof...(A) != 0 ? " <link libgpulog with -DGPULOG_LINKED to see the values>" : "";
        return printf_text("%s%s", S::text().format.bytes, advice);
    } else {
        return printf_text(S::text().format.bytes, Argument<A>::promoted(args)...);
    }
}

/// Hands a site to the library, in a thread of `Logger::run`.
struct ToCpuLaunch {
    template <class V>
    static bool send(const u32* entry, const V& message) {
        const Owned<u32> words = words_of(message);
        return gpulog_cpu_send(entry, words.bytes(), words.length());
    }
};

template <class S, class... A>
void send(const A&... args) {
    if (!Site<S, A...>::template send<ToCpuLaunch>(args...)) end_cpu_thread();
}

template <class S, class... A>
void print_on_host(const A&... args) {
    if (cpu_thread()) return send<S>(args...);
    if constexpr (S::text().first != 0) {
        static u64 seen;
        if (__atomic_fetch_add(&seen, 1, __ATOMIC_RELAXED) >= S::text().first) return;
    }
    const Owned<char> text = text_on_host<S>(args...);
    // In place of its zero, so that the line goes out whole.
    text.bytes()[text.length()] = '\n';
    const std::size_t length = text.length() + Site<S, A...>::kHasBraces;
    fwrite(text.bytes(), 1, length, S::text().level <= site::kLevelWarn ? stderr : stdout);
}

/// The text of the site `S`, which throws a `T`.
template <class S, class T>
struct Message {
    const Owned<char>& text;
};

[[noreturn]] void needs_the_whole_header()
#if __has_attribute(error)
    __attribute__((error("gpulog: in host code this fails with a gpulog::Error, so include <gpulog/gpulog.hpp>")))
#endif
    ;

/// host/failure.hpp has a better match.
template <class Text, class... A>
[[noreturn]] void throw_error_of(Text, const A&...) {
    needs_the_whole_header();
}

template <class S, class T, class... A>
[[noreturn]] __attribute__((cold, noinline)) void fail_on_host(const A&... args) {
    if (cpu_thread()) {
        send<S>(args...);
        end_cpu_thread();
    }
    const Owned<char> text = text_on_host<S>(args...);
    if constexpr (MadeFrom<T>::value != Source::nothing) {
        (void)&Thrown<T, hash_of(S::text().exception), hash_of(S::text().file)>::entry;
    }
    if constexpr (MadeFrom<T>::value == Source::text) {
        throw_with_text<T>(text.bytes(), text.length());
    } else {
        throw_error_of(Message<S, T>{text}, args...);
    }
}

#ifndef GPULOG_ON_DEVICE_
template <u32 level, u32 most>
GPULOG_EVERYWHERE_ bool enabled() {
    return level <= most && enabled_on_host(level);
}

GPULOG_EVERYWHERE_ bool block_enabled() { return true; }

template <class S, class... A>
GPULOG_EVERYWHERE_ void print_here([[maybe_unused]] const A&... args) {
    if constexpr (Site<S, A...>::kPrints) print_on_host<S>(args...);
}

template <class S>
GPULOG_EVERYWHERE_ void mark() {
    if (cpu_thread()) send<S>();
}

template <class T, bool, class S, class... A>
GPULOG_EVERYWHERE_ void fail_here([[maybe_unused]] const A&... args) {
    if constexpr (Site<S, A...>::kAccepted) fail_on_host<S, T>(args...);
}

/// `fail_on_host` has thrown, or ended the thread.
GPULOG_NEVER_RETURNS_ void end_failed_thread() { __builtin_unreachable(); }
#endif

}  // namespace gpulog::detail
