// How a type that device code throws is thrown again on the host.
//
// A descriptor holds the type's name. As the program is loaded, each type registers a function that throws it under
// the hashes of that name and of the site's file.

#include <cstddef>
#include <cstdlib>
// It declares `std::string`, whose definition is slow to compile. A type that takes one brings that along.
#include <iosfwd>
#include <type_traits>

// Each shared object registers its own, and takes them with it when it is unloaded.
#define GPULOG_HIDDEN_ __attribute__((visibility("hidden")))

namespace gpulog {

/// Tells gpulog how to construct an exception of type `T` that needs more than a message string. Put the specialization
/// next to the type's definition, before any throw of that type:
///
///     template <>
///     struct gpulog::MakeException<Failure> {
///         static Failure from(const gpulog::Error& error) { return {error.file(), error.line(), error.text()}; }
///     };
///
/// The second template parameter is for `std::enable_if_t`, so that one specialization can cover a family of types.
template <class T, class = void>
struct MakeException {
    using Unspecialized = void;
};

}  // namespace gpulog

namespace gpulog::detail {

/// The name of `T`, with aliases and template parameters resolved. Compilers spell some types differently.
template <class T>
GPULOG_ANYWHERE_ constexpr Chars type_name() {
    const Chars whole = terminated(__PRETTY_FUNCTION__);
    u32 start = 0;
    while (whole.bytes[start] != '=') ++start;
    start += 2;
    return {whole.bytes + start, whole.length - start - 1};
}

/// What an exception is made from. With `nothing`, a `gpulog::Error` comes in its place.
enum class Source { nothing, text, error };

template <class T, class = void>
constexpr bool kHasMaker = true;
template <class T>
constexpr bool kHasMaker<T, typename MakeException<T>::Unspecialized> = false;

template <class T>
constexpr Source source_of() {
    if constexpr (kHasMaker<T>) {
        return Source::error;
    } else if constexpr (std::is_class_v<T>) {
        const bool takes_a_string = std::is_constructible_v<T, std::string> || std::is_constructible_v<T, const char*>;
        return takes_a_string ? Source::text : Source::nothing;
    } else {
        return Source::nothing;
    }
}

#ifdef __cpp_exceptions
template <class T>
struct MadeFrom : std::integral_constant<Source, source_of<T>()> {};
#else
template <class T>
struct MadeFrom : std::integral_constant<Source, Source::nothing> {};
#endif

template <class T>
[[noreturn]] void throw_with_text([[maybe_unused]] const char* text, [[maybe_unused]] std::size_t length) {
#ifdef __cpp_exceptions
    if constexpr (std::is_constructible_v<T, std::string>) {
        throw T(std::enable_if_t<sizeof(T) != 0, std::string>(text, length));
    } else {
        throw T(text);
    }
#else
    std::abort();
#endif
}

/// host/failure.hpp defines it. A file that has a `MakeException` has that too, since it needs `Error`.
template <class T>
[[noreturn]] void throw_made_from(const gpulog_error& error);

class GPULOG_HIDDEN_ ExceptionEntry {
public:
    explicit ExceptionEntry(gpulog_exception exception) : exception_(exception) {
        if (gpulog_exception_add) gpulog_exception_add(&exception_);
    }
    ExceptionEntry(const ExceptionEntry&) = delete;
    ~ExceptionEntry() {
        if (gpulog_exception_remove) gpulog_exception_remove(&exception_);
    }

private:
    gpulog_exception exception_;
};

template <class T, u64 name, u64 file>
struct GPULOG_HIDDEN_ Thrown {
    [[noreturn]] static void raise(const void* untyped) {
        const gpulog_error& error = *static_cast<const gpulog_error*>(untyped);
        if constexpr (MadeFrom<T>::value == Source::error) {
            throw_made_from<T>(error);
        } else {
            throw_with_text<T>(error.event->text, error.event->text_length);
        }
    }

    static inline const ExceptionEntry entry{{name, file, raise}};
    /// Naming this type defines `entry`.
    using Anchor = std::integral_constant<const ExceptionEntry*, &entry>;
};

#if defined(__CUDACC__) && defined(__NVCC__)
template <class T, u64 name, u64 file>
static __device__ typename Thrown<T, name, file>::Anchor* name_on_the_host;

/// nvcc's host compiler never sees the body of a device function, but it does see the type of each variable that
/// such a function names. The hashes travel as numbers, since the host compiler may spell the type otherwise.
template <class S, class T>
GPULOG_INLINE_ void tell_the_host() {
    if constexpr (MadeFrom<T>::value != Source::nothing) {
        (void)&name_on_the_host<T, hash_of(S::text().exception), hash_of(S::text().file)>;
    }
}
#endif

}  // namespace gpulog::detail
