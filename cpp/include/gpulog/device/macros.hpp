// The public macros. Each describes its call site and calls a function. All except GPULOG_KERNEL are expressions.
// docs/reference/cpp.md describes them.

/// Prints a message as `printf` does, at level info. The format must be a string literal.
#define GPULOG_PRINTF(...) GPULOG_PRINT_(Printf, kLevelInfo, 0, __VA_ARGS__)
/// Each of these macros prints as `GPULOG_PRINTF` does, at the level in its name.
#define GPULOG_ERROR(...) GPULOG_PRINT_(Printf, kLevelError, 0, __VA_ARGS__)
#define GPULOG_WARN(...) GPULOG_PRINT_(Printf, kLevelWarn, 0, __VA_ARGS__)
#define GPULOG_INFO(...) GPULOG_PRINT_(Printf, kLevelInfo, 0, __VA_ARGS__)
#define GPULOG_DEBUG(...) GPULOG_PRINT_(Printf, kLevelDebug, 0, __VA_ARGS__)
#define GPULOG_TRACE(...) GPULOG_PRINT_(Printf, kLevelTrace, 0, __VA_ARGS__)

/// `GPULOG_FIRST_N(10, warn, format, ...)` prints only the first ten messages of this call site, at level warn, and
/// counts the rest.
#define GPULOG_FIRST_N(count, level, ...) GPULOG_PRINT_FIRST_(Printf, GPULOG_LEVEL_##level##_, count, __VA_ARGS__)
/// `GPULOG_ONCE(warn, format, ...)` prints only the first message of this call site, and counts the rest.
#define GPULOG_ONCE(level, ...) GPULOG_PRINT_FIRST_(Printf, GPULOG_LEVEL_##level##_, 1, __VA_ARGS__)

/// `GPULOG_THROW(Type, format, ...)` throws a `Type` with the formatted text. In host code, the macro throws at once.
/// In device code, the thread stops, and `Logger::synchronize` throws the exception on the host.
#define GPULOG_THROW(Type, ...) GPULOG_THROW_(Printf, Type, #Type, __VA_ARGS__)

/// Throws as `GPULOG_THROW` does if `condition` is true. The format's arguments are evaluated only in that case.
#define GPULOG_THROW_IF(condition, Type, ...) \
    (__builtin_expect(static_cast<bool>(condition), 0) ? GPULOG_THROW(Type, __VA_ARGS__) : void())

/// `GPULOG_ASSERT(condition)` or `GPULOG_ASSERT(condition, format, ...)` fails with a `gpulog::Error` if `condition` is
/// false. `NDEBUG` does not remove the check.
#define GPULOG_ASSERT(condition, ...) GPULOG_ASSERT_(Printf, condition, #condition, "" __VA_ARGS__)

/// Prints a line as `std::println` does, at level info: `GPULOG_PRINT("x[{}] = {:.3}", i, x)`.
#define GPULOG_PRINT(...) GPULOG_PRINT_(Braces, kLevelInfo, 0, __VA_ARGS__)
/// Each `_FMT` macro works like the macro of the same name without `_FMT`, but accepts a format with `{}` placeholders.
#define GPULOG_ERROR_FMT(...) GPULOG_PRINT_(Braces, kLevelError, 0, __VA_ARGS__)
#define GPULOG_WARN_FMT(...) GPULOG_PRINT_(Braces, kLevelWarn, 0, __VA_ARGS__)
#define GPULOG_INFO_FMT(...) GPULOG_PRINT_(Braces, kLevelInfo, 0, __VA_ARGS__)
#define GPULOG_DEBUG_FMT(...) GPULOG_PRINT_(Braces, kLevelDebug, 0, __VA_ARGS__)
#define GPULOG_TRACE_FMT(...) GPULOG_PRINT_(Braces, kLevelTrace, 0, __VA_ARGS__)
#define GPULOG_FIRST_N_FMT(count, level, ...) GPULOG_PRINT_FIRST_(Braces, GPULOG_LEVEL_##level##_, count, __VA_ARGS__)
#define GPULOG_ONCE_FMT(level, ...) GPULOG_PRINT_FIRST_(Braces, GPULOG_LEVEL_##level##_, 1, __VA_ARGS__)
#define GPULOG_THROW_FMT(Type, ...) GPULOG_THROW_(Braces, Type, #Type, __VA_ARGS__)
#define GPULOG_THROW_IF_FMT(condition, Type, ...) \
    (__builtin_expect(static_cast<bool>(condition), 0) ? GPULOG_THROW_FMT(Type, __VA_ARGS__) : void())
#define GPULOG_ASSERT_FMT(condition, ...) GPULOG_ASSERT_(Braces, condition, #condition, "" __VA_ARGS__)

/// Records the kernel's name at each launch, so that errors can name the kernel. Put it first in the kernel's body.
#define GPULOG_KERNEL()                                                                                \
    do {                                                                                               \
        constexpr const char* gpulog_kernel_ = __func__;                                               \
        [[maybe_unused]] constexpr const char* gpulog_signature_ = __PRETTY_FUNCTION__;                \
        struct GpulogSite_ {                                                                           \
            GPULOG_TEXT_(kKindKernel, kLevelInfo, Printf, 0, GPULOG_CHARS_(""), "", GPULOG_CHARS_("")) \
            GPULOG_ANYWHERE_ static constexpr ::gpulog::detail::KernelName name() {                    \
                return GPULOG_NAME_KERNEL_(gpulog_kernel_, gpulog_signature_, GpulogSite_);            \
            }                                                                                          \
        };                                                                                             \
        ::gpulog::detail::mark<GpulogSite_>();                                                         \
    } while (false)

#define GPULOG_FIRST_(first, ...) first
#define GPULOG_FORMAT_(...) "" GPULOG_FIRST_(__VA_ARGS__, 0)
#define GPULOG_CHARS_(...) ::gpulog::detail::literal(GPULOG_FORMAT_(__VA_ARGS__))

#define GPULOG_TEXT_(kind, level, syntax, first, format, condition, exception) \
    GPULOG_ANYWHERE_ static constexpr ::gpulog::detail::SiteText text() {      \
        return {::gpulog::detail::site::kind,                                  \
                ::gpulog::detail::site::level,                                 \
                ::gpulog::detail::site::kSyntax##syntax,                       \
                first,                                                         \
                __LINE__,                                                      \
                ::gpulog::detail::literal(__FILE__),                           \
                format,                                                        \
                ::gpulog::detail::literal(condition),                          \
                exception};                                                    \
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

// A format and its arguments, as the functions take them.
#define GPULOG_ARGUMENTS_Printf_(...) __VA_ARGS__
#define GPULOG_ARGUMENTS_Braces_(...) GPULOG_HELD_(__VA_ARGS__)

#define GPULOG_PRINT_SITE_(syntax, level, first, ...) \
    GPULOG_SITE_(GPULOG_FIRST_(__VA_ARGS__, 0),       \
                 GPULOG_TEXT_(kKindMessage, level, syntax, first, GPULOG_CHARS_(__VA_ARGS__), "", GPULOG_CHARS_("")))

#define GPULOG_PRINT_(syntax, level, first, ...)                                                                   \
    (::gpulog::detail::enabled<::gpulog::detail::site::level, GPULOG_MOST_>() && ::gpulog::detail::block_enabled() \
         ? ::gpulog::detail::print(GPULOG_PRINT_SITE_(syntax, level, first, __VA_ARGS__),                          \
                                   GPULOG_ARGUMENTS_##syntax##_(__VA_ARGS__))                                      \
         : void())

#define GPULOG_PRINT_FIRST_(syntax, level, count, ...) \
    GPULOG_PRINT_(syntax, level, ::gpulog::detail::First<(count)>::kCount, __VA_ARGS__)

// A level's name is pasted, so that no macro of that name can change it.
#define GPULOG_LEVEL_error_ kLevelError
#define GPULOG_LEVEL_warn_ kLevelWarn
#define GPULOG_LEVEL_info_ kLevelInfo
#define GPULOG_LEVEL_debug_ kLevelDebug
#define GPULOG_LEVEL_trace_ kLevelTrace

#define GPULOG_THROW_(syntax, Type, spelled, ...) \
    GPULOG_FAIL_(syntax, kKindThrow, GPULOG_TYPE_(Type), GPULOG_NAME_(Type, spelled), "", spelled, __VA_ARGS__)

#define GPULOG_ASSERT_(syntax, condition, spelled, ...)                                                             \
    (__builtin_expect(!static_cast<bool>(condition), 0)                                                             \
         ? GPULOG_FAIL_(syntax, kKindAssertion, void, ::gpulog::detail::literal(""), spelled, "assertion " spelled, \
                        __VA_ARGS__)                                                                                \
         : void())

#define GPULOG_FAIL_(syntax, kind, Type, name, condition, what, ...)                                                  \
    GPULOG_STOP_(Type,                                                                                                \
                 GPULOG_SITE_(GPULOG_FIRST_(__VA_ARGS__, 0),                                                          \
                              GPULOG_TEXT_(kind, kLevelError, syntax, 0, GPULOG_CHARS_(__VA_ARGS__), condition, name) \
                                  GPULOG_FALLBACK_(what, GPULOG_FORMAT_(__VA_ARGS__))),                               \
                 GPULOG_ARGUMENTS_##syntax##_(__VA_ARGS__))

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

// GPULOG_MAX_LEVEL sets the most verbose level that is compiled in, as in -DGPULOG_MAX_LEVEL=warn.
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
