// The macros. Each only describes its site and calls a function, and all but GPULOG_KERNEL are expressions.
// docs/cpp.md describes them.

/// Prints as `printf` does, at level info. The format must be a literal.
#define GPULOG_PRINTF(...) GPULOG_PRINT_(kLevelInfo, __VA_ARGS__)
/// The same at each level.
#define GPULOG_ERROR(...) GPULOG_PRINT_(kLevelError, __VA_ARGS__)
#define GPULOG_WARN(...) GPULOG_PRINT_(kLevelWarn, __VA_ARGS__)
#define GPULOG_INFO(...) GPULOG_PRINT_(kLevelInfo, __VA_ARGS__)
#define GPULOG_DEBUG(...) GPULOG_PRINT_(kLevelDebug, __VA_ARGS__)
#define GPULOG_TRACE(...) GPULOG_PRINT_(kLevelTrace, __VA_ARGS__)

/// `GPULOG_THROW(Type, format, ...)` throws a `Type` with that text: at once in host code, and from device code out of
/// `Logger::synchronize`.
#define GPULOG_THROW(Type, ...) \
    GPULOG_FAIL_(kKindThrow, GPULOG_TYPE_(Type), GPULOG_NAME_(Type, #Type), "", #Type, __VA_ARGS__)

/// The same if `condition` holds. The arguments are evaluated only then.
#define GPULOG_THROW_IF(condition, Type, ...) \
    (__builtin_expect(static_cast<bool>(condition), 0) ? GPULOG_THROW(Type, __VA_ARGS__) : void())

/// `GPULOG_ASSERT(condition)` or `GPULOG_ASSERT(condition, format, ...)` fails with a `gpulog::Error`, in every build.
#define GPULOG_ASSERT(condition, ...)                                                                             \
    (__builtin_expect(!static_cast<bool>(condition), 0)                                                           \
         ? GPULOG_FAIL_(kKindAssertion, void, ::gpulog::detail::literal(""), #condition, "assertion " #condition, \
                        "" __VA_ARGS__)                                                                           \
         : void())

/// Marks the launch, so that errors name this kernel. It goes first in the kernel's body.
#define GPULOG_KERNEL()                                                                             \
    do {                                                                                            \
        constexpr const char* gpulog_kernel_ = __func__;                                            \
        struct GpulogSite_ {                                                                        \
            GPULOG_TEXT_(kKindKernel, kLevelInfo, ::gpulog::detail::terminated(gpulog_kernel_), "", \
                         ::gpulog::detail::literal(""))                                             \
        };                                                                                          \
        ::gpulog::detail::mark<GpulogSite_>();                                                      \
    } while (false)

#define GPULOG_FIRST_(first, ...) first
#define GPULOG_FORMAT_(...) "" GPULOG_FIRST_(__VA_ARGS__, 0)
#define GPULOG_CHARS_(...) ::gpulog::detail::literal(GPULOG_FORMAT_(__VA_ARGS__))

#define GPULOG_TEXT_(kind, level, format, condition, exception)           \
    GPULOG_ANYWHERE_ static constexpr ::gpulog::detail::SiteText text() { \
        return {::gpulog::detail::site::kind,                             \
                ::gpulog::detail::site::level,                            \
                __LINE__,                                                 \
                ::gpulog::detail::literal(__FILE__),                      \
                format,                                                   \
                ::gpulog::detail::literal(condition),                     \
                exception};                                               \
    }

// A value of a type that has these members. A lambda is the only way for an expression to declare a type.
#define GPULOG_SITE_(format, ...)                                                                             \
    [] {                                                                                                      \
        static_assert(sizeof(::gpulog::detail::one_if_literal(format)) == 1,                                  \
                      "gpulog: the format must be a literal; write a call for each text, or pass one to %s"); \
        struct GpulogSite_ {                                                                                  \
            __VA_ARGS__                                                                                       \
        };                                                                                                    \
        return GpulogSite_();                                                                                 \
    }()

#define GPULOG_PRINT_SITE_(level, ...)          \
    GPULOG_SITE_(GPULOG_FIRST_(__VA_ARGS__, 0), \
                 GPULOG_TEXT_(kKindMessage, level, GPULOG_CHARS_(__VA_ARGS__), "", GPULOG_CHARS_("")))

#define GPULOG_PRINT_(level, ...)                                                                                  \
    (::gpulog::detail::enabled<::gpulog::detail::site::level, GPULOG_MOST_>() && ::gpulog::detail::block_enabled() \
         ? ::gpulog::detail::print(GPULOG_PRINT_SITE_(level, __VA_ARGS__), __VA_ARGS__)                            \
         : void())

#define GPULOG_FAIL_(kind, Type, name, condition, what, ...)                                               \
    GPULOG_STOP_(Type,                                                                                     \
                 GPULOG_SITE_(GPULOG_FIRST_(__VA_ARGS__, 0),                                               \
                              GPULOG_TEXT_(kind, kLevelError, GPULOG_CHARS_(__VA_ARGS__), condition, name) \
                              GPULOG_FALLBACK_(what, GPULOG_FORMAT_(__VA_ARGS__))),                        \
                 __VA_ARGS__)

// With no host code there may be no such type, and only its name is used.
#ifdef GPULOG_HOSTED_
#define GPULOG_TYPE_(Type) Type
#define GPULOG_NAME_(Type, spelled) ::gpulog::detail::type_name<Type>()
#else
#define GPULOG_TYPE_(Type) void
#define GPULOG_NAME_(Type, spelled) ::gpulog::detail::literal(spelled)
#endif

#if defined(GPULOG_FALLBACK_PRINTF) && defined(GPULOG_ON_DEVICE_) && !defined(GPULOG_NO_CHECKS)
#define GPULOG_FALLS_BACK_ true
#define GPULOG_FALLBACK_(what, format)                                     \
    GPULOG_ANYWHERE_ static constexpr const char* label() { return what; } \
    GPULOG_ANYWHERE_ static constexpr const char* line() { return GPULOG_FALLBACK_LINE_(format); }
#else
#define GPULOG_FALLS_BACK_ false
#define GPULOG_FALLBACK_(what, format)
#endif

#if defined(GPULOG_NO_CHECKS) && defined(GPULOG_ON_DEVICE_)
#define GPULOG_STOP_(Type, ...) (::gpulog::detail::enabled<1, 0>() ? ::gpulog::detail::check_only(__VA_ARGS__) : void())
#else
#define GPULOG_STOP_(Type, ...) ::gpulog::detail::fail<Type, GPULOG_FALLS_BACK_>(__VA_ARGS__)
#endif

// The most verbose level that is compiled in: -DGPULOG_MAX_LEVEL=warn.
#ifdef GPULOG_MAX_LEVEL
#define GPULOG_MOST_ ::gpulog::detail::levels::GPULOG_MAX_LEVEL
#else
#define GPULOG_MOST_ ::gpulog::detail::levels::trace
#endif

namespace gpulog::detail::levels {
enum : u32 {
    off,
    error = site::kLevelError,
    warn = site::kLevelWarn,
    info = site::kLevelInfo,
    debug = site::kLevelDebug,
    trace = site::kLevelTrace,
};
}  // namespace gpulog::detail::levels
