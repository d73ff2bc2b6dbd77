// `gpulog::Error`, gpulog's exception type. Using it does not require linking the library.

#include <cstdlib>
#include <memory>
#include <stdexcept>

// Under -fno-exceptions, what would throw aborts. It has another name then, as a program may mix both kinds of unit.
#ifdef __cpp_exceptions
#define GPULOG_THROWS_
#else
#define GPULOG_THROWS_ __attribute__((abi_tag("no_exceptions")))
#endif

namespace gpulog {

/// The position of a thread in a kernel launch: its `blockIdx` and its `threadIdx`.
struct Thread {
    Dim block, thread;
};

namespace detail {
struct Errors;
}

/// A failure in a kernel, or an error in a gpulog operation. `what()` returns the full report.
class Error : public std::runtime_error {
public:
    /// The category of an error.
    enum class Kind {
        /// `GPULOG_THROW` or a similar macro threw an exception.
        thrown = GPULOG_ERROR_THROW,
        /// A `GPULOG_ASSERT` failed.
        assertion = GPULOG_ERROR_ASSERTION,
        /// A kernel written in Rust panicked.
        panic = GPULOG_ERROR_PANIC,
        /// The hardware stopped a kernel, for example at an illegal address or at a trap with no message.
        fault = GPULOG_ERROR_FAULT,
        /// A launch was rejected, or a check found that it would be rejected.
        launch = GPULOG_ERROR_LAUNCH,
        /// A time limit expired.
        timeout = GPULOG_ERROR_TIMEOUT,
        /// A setting or an argument is not valid.
        setting = GPULOG_ERROR_SETTING,
        /// A module cannot be attached to the `Logger`.
        bad_module = GPULOG_ERROR_MODULE,
        /// No driver is installed, or a driver call failed.
        driver = GPULOG_ERROR_DRIVER,
        /// A file or a system resource is not available.
        io = GPULOG_ERROR_IO,
    };

    Kind kind() const noexcept { return parts_->kind; }
    /// Returns the error's message, without the rest of the report. For an assertion, the text starts with the
    /// condition. For a fault, the text is the driver's message.
    const std::string& text() const noexcept { return parts_->event.text; }
    /// Returns the name of the type that was thrown, or an empty string.
    const std::string& type_name() const noexcept { return parts_->type_name; }
    /// Returns the format's arguments, with the values from the first thread that failed.
    const std::vector<Value>& args() const noexcept { return parts_->event.args; }
    const std::string& file() const noexcept { return parts_->event.file; }
    unsigned line() const noexcept { return parts_->event.line; }
    /// Returns the name of the kernel that failed, or an empty string if the kernel is not known for certain.
    const std::string& kernel() const noexcept { return parts_->event.kernel; }
    /// Returns the GPU's ordinal, or `GPULOG_NO_DEVICE`.
    int device() const noexcept { return parts_->event.device; }
    /// Returns the threads that failed, in grid order. If many threads failed, the list covers only the first 32 warps
    /// that failed. On the CPU, it covers the first 32 threads.
    const std::vector<Thread>& threads() const noexcept { return parts_->threads; }
    /// Returns the number of threads in the launch that failed at this source location.
    std::uint64_t count() const noexcept { return parts_->event.count; }
    /// Returns false if `count()` is only a lower bound. That is the case until the launch is known to have finished,
    /// and after a trap, which stops threads that might have failed too.
    bool count_is_exact() const noexcept { return parts_->event.count_is_exact; }
    /// Returns the path of the log file that was kept for `gpulog dump`, or an empty string.
    const std::string& kept_file() const noexcept { return parts_->kept_file; }
    /// Returns the later errors that are reported together with this error.
    const std::vector<Error>& others() const noexcept { return parts_->others; }

private:
    friend struct detail::Errors;

    struct Parts {
        Kind kind = Kind::thrown;
        Event event;
        std::string type_name, kept_file;
        std::vector<Thread> threads;
        std::vector<Error> others;
    };

    Error(const std::string& report, std::shared_ptr<const Parts> parts)
        : std::runtime_error(report), parts_(std::move(parts)) {}

    /// Shared, so that copying an exception can't throw.
    std::shared_ptr<const Parts> parts_;
};

namespace detail {

struct FreeError {
    void operator()(gpulog_error* error) const { gpulog_error_free(error); }
};

using OwnedError = std::unique_ptr<gpulog_error, FreeError>;

/// Makes errors.
struct Errors {
    static Error from_library(const gpulog_error& error, bool with_others = true) {
        auto parts = new_parts();
        parts->kind = Error::Kind(error.kind);
        copy_event(*error.event, parts->event);
        parts->type_name = error.exception;
        parts->kept_file = error.kept_file;
        for (std::size_t index = 0; index < error.thread_count; ++index) {
            parts->threads.push_back({dim_of(error.threads[index].block), dim_of(error.threads[index].thread)});
        }
        for (const gpulog_error* other = error.next; other && with_others; other = other->next) {
            parts->others.push_back(from_library(*other, false));
        }
        return Error(error.report, std::move(parts));
    }

    /// The failure of a site in host code.
    static Error from_host(const SiteText& site, const std::string& message, std::vector<Value> args) {
        auto parts = new_parts();
        const bool thrown = site.kind == site::kKindThrow;
        const std::string condition(site.condition.bytes, site.condition.length);
        parts->kind = thrown ? Error::Kind::thrown : Error::Kind::assertion;
        parts->type_name.assign(site.exception.bytes, site.exception.length);
        Event& event = parts->event;
        event.text = condition + (thrown || site.format.length == 0 ? "" : ": ") + message;
        event.args = std::move(args);
        event.file = site.file.bytes;
        event.line = site.line;
        event.count = 1;
        char line[16];
        snprintf(line, sizeof line, ":%u", site.line);
        const std::string did = thrown ? "threw " + parts->type_name : "failed an assertion";
        return Error("host code " + did + "\n  " + event.text + "\n  at " + event.file + line, parts);
    }

private:
    /// `std::make_shared` would define a unique symbol, and a shared object that has one is never unloaded.
    static std::shared_ptr<Error::Parts> new_parts() { return std::shared_ptr<Error::Parts>(new Error::Parts); }
};

[[noreturn]] GPULOG_THROWS_ inline void throw_error(const Error& error) {
#ifdef __cpp_exceptions
    throw error;
#else
    fprintf(stderr, "gpulog: aborting, since this file is built with no exceptions: %s\n", error.what());
    std::abort();
#endif
}

/// Throws what a call of the library returned, if anything.
GPULOG_THROWS_ inline void throw_if(gpulog_error* returned) {
    if (const OwnedError error{returned}) throw_error(Errors::from_library(*error));
}

}  // namespace detail
}  // namespace gpulog
