// The Logger: the same class under every compiler, so that any translation unit may make or use one.

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>

/// What a `CUlibrary` and a `cudaLibrary_t` point to.
struct CUlib_st;

namespace gpulog {

/// How the console writes.
enum class LineFormat {
    text = GPULOG_FORMAT_TEXT,
    plain = GPULOG_FORMAT_PLAIN,
    json = GPULOG_FORMAT_JSON,
    full = GPULOG_FORMAT_FULL
};

/// What a thread does when the ring has no room for its message.
enum class WhenFull {
    wait = GPULOG_WHEN_FULL_WAIT,
    drop = GPULOG_WHEN_FULL_DROP,
    overwrite = GPULOG_WHEN_FULL_OVERWRITE
};

/// What a failure does once it is reported: stop the kernel, which ends the context, or end only its own thread.
enum class OnThrow { trap = GPULOG_ON_THROW_TRAP, exit = GPULOG_ON_THROW_EXIT };

/// The counts of a ring: `delivered`, `lost`, `exact`, `limited` and `skipped`.
using Stats = gpulog_stats;

/// The settings of a `Logger`. One that is left alone comes from its environment variable, or has its default.
struct Options {
    /// Which messages leave the device, as in "debug,block=3,thread=0..4,file=solver.cu:40,limit=100". `GPULOG`.
    std::optional<std::string> filter;
    /// `GPULOG_FORMAT`.
    std::optional<LineFormat> format;
    /// The ring's bytes, from 4 KiB to 16 GiB. `GPULOG_CAPACITY`.
    std::optional<std::uint64_t> capacity;
    /// `GPULOG_WHEN_FULL`.
    std::optional<WhenFull> when_full;
    /// `GPULOG_ON_THROW`.
    std::optional<OnThrow> on_throw;
    /// The folder for the ring file. `GPULOG_DIR`.
    std::optional<std::string> dir;
    /// Whether events go to stdout and stderr.
    bool console = true;
    /// For `Logger::run`, even in a program that has kernels for a GPU.
    bool cpu = false;
    /// Gets every event, in order, on a thread of its own. One that throws is reported once, and gets nothing more.
    std::function<void(const Event&)> sink;
};

/// Where events go beside the console and the sink. One that is left alone comes from its environment variable.
struct Outputs {
    /// A file that records every event. `GPULOG_RECORD`.
    std::optional<std::string> record;
    /// The folder in which the ring is saved after a fault. `GPULOG_SAVE`.
    std::optional<std::string> save;
    /// The OpenTelemetry collector that the `OTEL_` variables name. `GPULOG_OTLP`.
    bool otlp = false;
};

/// The text of <gpulog/device.hpp>, for NVRTC. It includes nothing.
inline const char* device_header() { return gpulog_device_header(); }

/// A ring that kernels print into, and the thread that drains it. Any thread may call. Every error is an exception, but
/// for those of the `try_` calls.
///
/// It is for the device that is current when it is made; in a program with no kernels for a GPU, it is for the CPU.
/// The `Logger`s of one device share a ring, and the last to end delivers what is left.
class Logger {
public:
    /// Leave `unit` alone: it is how the calling file's runtime is found.
    GPULOG_THROWS_ explicit Logger(const gpulog_unit* unit = detail::unit::here()) : Logger(Options(), unit) {}

    GPULOG_THROWS_ explicit Logger(const Options& options, const gpulog_unit* unit = detail::unit::here())
        : Logger(options, Outputs(), std::nullopt, unit) {}

    GPULOG_THROWS_ Logger(const Options& options, const Outputs& outputs,
                          const gpulog_unit* unit = detail::unit::here())
        : Logger(options, outputs, std::nullopt, unit) {}

    /// For the GPU of this ordinal, whichever is current. In a file that neither nvcc nor hipcc compiles, that is
    /// NVIDIA's, over its driver alone.
    GPULOG_THROWS_ static Logger on_device(int ordinal, const Options& options = {}, const Outputs& outputs = {},
                                           const gpulog_unit* unit = detail::unit::here()) {
        return Logger(options, outputs, ordinal, unit);
    }

    /// Waits for the device, delivers everything, and throws the kernels' error: a `GPULOG_THROW`'s own type, or else
    /// a `gpulog::Error`. It also reports a launch that was refused on this thread.
    GPULOG_THROWS_ void synchronize() { conclude(gpulog_logger_synchronize(logger_.get(), nullptr)); }

    /// The same for one `cudaStream_t` or `hipStream_t`. The errors are those of every stream.
    GPULOG_THROWS_ void synchronize(void* stream) { conclude(gpulog_logger_synchronize(logger_.get(), &stream)); }

    /// The same with a time limit, for a kernel that may hang. Past it, the error is of kind `timeout` and says where
    /// each warp was last heard from. The kernel runs on. Here a null stream is the legacy default stream.
    GPULOG_THROWS_ void synchronize_for(std::chrono::milliseconds limit, std::optional<void*> stream = {}) {
        conclude(wait_for(limit, stream ? &*stream : nullptr));
    }

    /// Throws a pending error without waiting for the GPU, for code that does not own the synchronize.
    GPULOG_THROWS_ void check() { conclude(gpulog_logger_check(logger_.get())); }

    /// Returns once all that kernels have printed so far is written. It waits for no kernel, and leaves errors pending.
    GPULOG_THROWS_ void flush() { detail::throw_if(gpulog_logger_flush(logger_.get())); }

    /// Waits for the kernels that were launched, and replaces the filter for later ones.
    GPULOG_THROWS_ void set_filter(const std::string& filter) {
        detail::throw_if(gpulog_logger_set_filter(logger_.get(), filter.c_str()));
    }

    /// Connects a `CUmodule` or a `hipModule_t`. Detach it before it is unloaded, unless the `Logger` ends first.
    GPULOG_THROWS_ void attach(void* module) { detail::throw_if(gpulog_logger_attach(logger_.get(), module)); }

    /// It first waits up to five seconds for the kernels that were launched.
    GPULOG_THROWS_ void detach(void* module) { detail::throw_if(gpulog_logger_detach(logger_.get(), module)); }

    /// The same two for a `CUlibrary` or a `cudaLibrary_t`. Each context has its own copy of a library: these concern
    /// the copy in this `Logger`'s context, and make the driver load that copy if it has not yet.
    template <class Library, class = std::enable_if_t<std::is_same_v<Library, CUlib_st>>>
    GPULOG_THROWS_ void attach(Library* library) {
        detail::throw_if(gpulog_logger_attach_library(logger_.get(), library));
    }
    template <class Library, class = std::enable_if_t<std::is_same_v<Library, CUlib_st>>>
    GPULOG_THROWS_ void detach(Library* library) {
        detail::throw_if(gpulog_logger_detach_library(logger_.get(), library));
    }

    /// Connects kernels that were loaded after this was made, if they were built by hipcc or with -rdc. Others
    /// connect themselves.
    GPULOG_THROWS_ void attach() { detail::throw_if(gpulog_logger_attach_units(logger_.get())); }

    /// Calls `kernel` once for each thread of a grid, on the CPU's threads, and ends as `synchronize` does. An
    /// exception that leaves the kernel stops the launch, and is thrown here.
    GPULOG_THROWS_ void run(Dim grid, Dim block, const std::function<void()>& kernel) {
        conclude(launch(grid, block, kernel));
    }

    /// These return the error that the calls above would throw, as a `gpulog::Error` whatever its type.
    [[nodiscard]] std::optional<Error> try_synchronize(std::optional<void*> stream = {},
                                                       std::optional<std::chrono::milliseconds> limit = {}) {
        void* const* awaited = stream ? &*stream : nullptr;
        return note(detail::OwnedError(limit ? wait_for(*limit, awaited)
                                             : gpulog_logger_synchronize(logger_.get(), awaited)));
    }
    [[nodiscard]] std::optional<Error> try_check() {
        return note(detail::OwnedError(gpulog_logger_check(logger_.get())));
    }
    [[nodiscard]] GPULOG_THROWS_ std::optional<Error> try_run(Dim grid, Dim block,
                                                              const std::function<void()>& kernel) {
        return note(detail::OwnedError(launch(grid, block, kernel)));
    }

    /// All that is known of the last error of `synchronize`, `check` or `run`, whatever its type was.
    std::optional<Error> last_error() const {
        if (!last_) return std::nullopt;
        const Lock lock(last_->busy);
        return last_->error;
    }

    /// The counts so far. They are complete after a flush or a synchronize.
    Stats stats() const { return gpulog_logger_stats(logger_.get()); }

    /// The ring file; empty if the ring had to go in memory that a kill takes with it.
    std::string path() const { return gpulog_logger_path(logger_.get()); }

private:
    using Lock = std::lock_guard<std::mutex>;

    struct GPULOG_THROWS_ Sink {
        std::function<void(const Event&)> callback;
        Event event;

        void pass(const gpulog_event& raw) {
            detail::copy_event(raw, event);
            callback(event);
        }

        static bool take(void* user, const gpulog_event* event) noexcept {
            Sink& sink = *static_cast<Sink*>(user);
#ifdef __cpp_exceptions
            try {
                sink.pass(*event);
            } catch (...) {
                return false;
            }
#else
            sink.pass(*event);
#endif
            return true;
        }

        static void release(void* user) noexcept { delete static_cast<Sink*>(user); }
    };

    struct GPULOG_THROWS_ Launch {
        const std::function<void()>& kernel;
        std::atomic<bool> failed;
        std::exception_ptr escaped;

        static bool run_thread(void* user, gpulog_cpu_thread* thread) noexcept {
            std::jmp_buf frame;
            thread->frame = &frame;
            if (setjmp(frame) != 0) return true;
            return static_cast<Launch*>(user)->call();
        }

        __attribute__((noinline)) bool call() noexcept {
#ifdef __cpp_exceptions
            try {
                kernel();
            } catch (...) {
                if (!failed.exchange(true)) escaped = std::current_exception();
                return false;
            }
#else
            kernel();
#endif
            return true;
        }
    };

    struct Free {
        void operator()(gpulog_logger* logger) const { gpulog_logger_free(logger); }
    };

    struct Last {
        std::mutex busy;
        std::optional<Error> error;
    };

    std::unique_ptr<gpulog_logger, Free> logger_;
    std::unique_ptr<Last> last_{new Last};

    GPULOG_THROWS_ Logger(const Options& options, const Outputs& outputs, std::optional<int> ordinal,
                          const gpulog_unit* unit) {
        gpulog_options raw{};
        raw.size = sizeof raw;
        raw.filter = options.filter ? options.filter->c_str() : nullptr;
        raw.dir = options.dir ? options.dir->c_str() : nullptr;
        // To the library zero means unset, and one byte is refused as zero should be.
        raw.capacity = options.capacity == 0u ? 1 : options.capacity.value_or(0);
        raw.format = std::uint32_t(options.format.value_or(LineFormat()));
        raw.when_full = std::uint32_t(options.when_full.value_or(WhenFull()));
        raw.on_throw = std::uint32_t(options.on_throw.value_or(OnThrow()));
        raw.no_console = !options.console;
        raw.cpu = options.cpu;
        raw.sink = options.sink ? Sink::take : nullptr;
        raw.release = Sink::release;
        raw.user = new Sink{options.sink, {}};
        raw.unit = unit;
        raw.on_device = ordinal.has_value();
        raw.device = ordinal.value_or(0);
        raw.record = outputs.record ? outputs.record->c_str() : nullptr;
        raw.save = outputs.save ? outputs.save->c_str() : nullptr;
        raw.otlp = outputs.otlp;
        gpulog_logger* made = nullptr;
        detail::throw_if(gpulog_logger_new(&raw, &made));
        logger_.reset(made);
    }

    gpulog_error* wait_for(std::chrono::milliseconds limit, void* const* stream) {
        const std::uint64_t milliseconds = limit.count() > 0 ? std::uint64_t(limit.count()) : 0;
        return gpulog_logger_synchronize_timeout(logger_.get(), stream, milliseconds);
    }

    GPULOG_THROWS_ gpulog_error* launch(Dim grid, Dim block, const std::function<void()>& kernel) {
        const std::uint32_t sides[2][3] = {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}};
        Launch launch{kernel, {false}, nullptr};
        detail::OwnedError error(gpulog_logger_run(logger_.get(), sides[0], sides[1], Launch::run_thread, &launch));
        if (launch.escaped) std::rethrow_exception(launch.escaped);
        return error.release();
    }

    /// For `last_error`.
    std::optional<Error> note(const detail::OwnedError& raw) {
        if (!raw) return std::nullopt;
        const Error error = detail::Errors::from_library(*raw);
        if (last_) {
            const Lock lock(last_->busy);
            last_->error = error;
        }
        return error;
    }

    GPULOG_THROWS_ void conclude(gpulog_error* returned) {
        const detail::OwnedError raw(returned);
        const std::optional<Error> error = note(raw);
        if (!error) return;
#ifdef __cpp_exceptions
        if (raw->raise) raw->raise(raw.get());
#endif
        detail::throw_error(*error);
    }
};

}  // namespace gpulog
