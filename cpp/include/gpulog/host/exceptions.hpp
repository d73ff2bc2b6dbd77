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

template <class T>
constexpr bool takes_a_string() {
    if constexpr (std::is_class_v<T>) {
        return std::is_constructible_v<T, std::string> || std::is_constructible_v<T, const char*>;
    } else {
        return false;
    }
}

/// Whether this unit can throw it with a message.
#ifdef __cpp_exceptions
#define GPULOG_CAN_THROW_(T) takes_a_string<T>()
#else
#define GPULOG_CAN_THROW_(T) false
#endif

template <class T>
struct TakesAString : std::bool_constant<GPULOG_CAN_THROW_(T)> {};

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
    [[noreturn]] static void raise([[maybe_unused]] const char* text, [[maybe_unused]] std::size_t length) {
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

    static inline const ExceptionEntry entry{{name, file, raise}};
    /// Naming this type defines `entry`.
    using Anchor = std::integral_constant<const ExceptionEntry*, &entry>;
};

#if defined(__CUDACC__) && defined(__NVCC__)
template <class T, u64 name, u64 file>
__global__ void name_on_the_host(typename Thrown<T, name, file>::Anchor*) {}

/// nvcc's host compiler never sees the body of a device function, but it does see the signature of each kernel that
/// one names. The hashes travel as numbers, since it may spell the type otherwise.
template <class S, class T>
GPULOG_INLINE_ void tell_the_host() {
    if constexpr (TakesAString<T>::value) {
        (void)&name_on_the_host<T, hash_of(S::text().exception), hash_of(S::text().file)>;
    }
}
#endif

}  // namespace gpulog::detail
