// `gpulog::Logger`. The class is the same under every compiler, so any translation unit may create or use a `Logger`.

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>

/// The type that a `CUlibrary` and a `cudaLibrary_t` point to.
struct CUlib_st;

namespace gpulog {

/// The format of the lines that a `Logger` writes to stdout and stderr. gpulog.h describes each value.
enum class LineFormat {
    text = GPULOG_FORMAT_TEXT,
    plain = GPULOG_FORMAT_PLAIN,
    json = GPULOG_FORMAT_JSON,
    full = GPULOG_FORMAT_FULL,
    raw = GPULOG_FORMAT_RAW
};

/// What a kernel thread does when the ring has no room for its message. gpulog.h describes each value.
enum class WhenFull {
    wait = GPULOG_WHEN_FULL_WAIT,
    drop = GPULOG_WHEN_FULL_DROP,
    overwrite = GPULOG_WHEN_FULL_OVERWRITE
};

/// What happens after a kernel thread reports a throw or a failed assertion. `trap` stops the whole kernel, and makes
/// the GPU context unusable. `exit` ends only the failing thread.
enum class OnThrow { trap = GPULOG_ON_THROW_TRAP, exit = GPULOG_ON_THROW_EXIT };

/// The message counts of a ring: `delivered`, `lost`, `exact`, `limited` and `skipped`. gpulog.h describes each field.
using Stats = gpulog_stats;

/// The settings of a `Logger`. A setting that you leave unset comes from its environment variable, or has its default.
struct Options {
    /// The filter that selects which messages kernels send to the host, such as
    /// "debug,block=3,thread=0..4,file=solver.cu:40,limit=100". The environment variable is `GPULOG`.
    std::optional<std::string> filter;
    /// The format of the lines on stdout and stderr. The environment variable is `GPULOG_FORMAT`.
    std::optional<LineFormat> format;
    /// The size of the ring in bytes, from 4 KiB to 16 GiB. The environment variable is `GPULOG_CAPACITY`.
    std::optional<std::uint64_t> capacity;
    /// What a kernel thread does when the ring is full. The environment variable is `GPULOG_WHEN_FULL`.
    std::optional<WhenFull> when_full;
    /// What happens after a throw or a failed assertion. The environment variable is `GPULOG_ON_THROW`.
    std::optional<OnThrow> on_throw;
    /// The folder for the ring file. The environment variable is `GPULOG_DIR`.
    std::optional<std::string> dir;
    /// Whether events are written to stdout and stderr.
    bool console = true;
    /// If true, the `Logger` is for `Logger::run` on the CPU, even in a program that has GPU kernels.
    bool cpu = false;
    /// A callback that receives every event, in order, on its own thread. If the callback throws, gpulog reports that
    /// once and sends it no more events.
    std::function<void(const Event&)> sink;
};

/// Destinations for events in addition to the console and the sink. A setting that you leave unset comes from its
/// environment variable.
struct Outputs {
    /// The path of a file in which every event is recorded. The environment variable is `GPULOG_RECORD`.
    std::optional<std::string> record;
    /// The folder in which a copy of the ring is saved after a fault. The environment variable is `GPULOG_SAVE`.
    std::optional<std::string> save;
    /// If true, events are also sent to the OpenTelemetry collector that the `OTEL_` environment variables name. The
    /// environment variable for this setting is `GPULOG_OTLP`.
    bool otlp = false;
};

/// Returns the source text of <gpulog/device.hpp>, to put before source code that NVRTC compiles. The text includes no
/// other headers.
inline const char* device_header() { return gpulog_device_header(); }

/// Receives the messages and errors of kernels. Kernels print into the ring, a ring buffer in host memory, and a
/// background thread reads the ring.
///
/// A `Logger` is for the device that is current when the `Logger` is created. In a program with no GPU kernels, it is
/// for the CPU. All `Logger`s of one device share one ring, and the last one to be destroyed delivers the remaining
/// events.
///
/// Any thread may call any method. Methods report errors as exceptions, except that the `try_` methods return them.
class Logger {
public:
    /// Do not pass `unit`. Its default value identifies the CUDA or HIP runtime of the calling file.
    GPULOG_THROWS_ explicit Logger(const gpulog_unit* unit = detail::unit::here()) : Logger(Options(), unit) {}

    GPULOG_THROWS_ explicit Logger(const Options& options, const gpulog_unit* unit = detail::unit::here())
        : Logger(options, Outputs(), std::nullopt, unit) {}

    GPULOG_THROWS_ Logger(const Options& options, const Outputs& outputs,
                          const gpulog_unit* unit = detail::unit::here())
        : Logger(options, outputs, std::nullopt, unit) {}

    /// Creates a `Logger` for the GPU with this ordinal, regardless of the current device. In a file that neither nvcc
    /// nor hipcc compiles, the ordinal refers to an NVIDIA GPU, and the `Logger` uses only the driver API.
    GPULOG_THROWS_ static Logger on_device(int ordinal, const Options& options = {}, const Outputs& outputs = {},
                                           const gpulog_unit* unit = detail::unit::here()) {
        return Logger(options, outputs, ordinal, unit);
    }

    /// Waits for the device, delivers all events, and throws any kernel error. The exception has the type that was
    /// passed to `GPULOG_THROW`, or is otherwise a `gpulog::Error`. Also throws if a launch was rejected on this
    /// thread.
    GPULOG_THROWS_ void synchronize() { conclude(gpulog_logger_synchronize(logger_.get(), nullptr)); }

    /// Like `synchronize()`, but waits only for one `cudaStream_t` or `hipStream_t`. Still throws errors from any
    /// stream.
    GPULOG_THROWS_ void synchronize(void* stream) { conclude(gpulog_logger_synchronize(logger_.get(), &stream)); }

    /// Like `synchronize`, but waits no longer than `limit`. Use this method for a kernel that may hang.
    ///
    /// If the limit expires, throws an `Error` of kind `timeout` that shows where each warp last printed. The kernel
    /// keeps running. In this method, a null stream always means the legacy default stream.
    GPULOG_THROWS_ void synchronize_for(std::chrono::milliseconds limit, std::optional<void*> stream = {}) {
        conclude(wait_for(limit, stream ? &*stream : nullptr));
    }

    /// Throws any pending kernel error without waiting for the GPU. Use it where other code synchronizes with the GPU.
    GPULOG_THROWS_ void check() { conclude(gpulog_logger_check(logger_.get())); }

    /// Waits until every message printed so far is written. Does not wait for kernels to finish. Their errors stay
    /// pending for a later check or synchronize.
    GPULOG_THROWS_ void flush() { detail::throw_if(gpulog_logger_flush(logger_.get())); }

    /// Waits for all launched kernels, and then replaces the filter for later launches.
    GPULOG_THROWS_ void set_filter(const std::string& filter) {
        detail::throw_if(gpulog_logger_set_filter(logger_.get(), filter.c_str()));
    }

    /// Connects the kernels of a `CUmodule` or a `hipModule_t` to this `Logger`. Detach the module before you unload
    /// it, unless the `Logger` is destroyed first.
    GPULOG_THROWS_ void attach(void* module) { detail::throw_if(gpulog_logger_attach(logger_.get(), module)); }

    /// Undoes `attach(module)`. First waits up to five seconds for all launched kernels.
    GPULOG_THROWS_ void detach(void* module) { detail::throw_if(gpulog_logger_detach(logger_.get(), module)); }

    /// These two methods attach and detach a `CUlibrary` or a `cudaLibrary_t`. Each context has its own copy of a
    /// library. Both methods act on the copy in this `Logger`'s context, and make the driver load it if necessary.
    template <class Library, class = std::enable_if_t<std::is_same_v<Library, CUlib_st>>>
    GPULOG_THROWS_ void attach(Library* library) {
        detail::throw_if(gpulog_logger_attach_library(logger_.get(), library));
    }
    template <class Library, class = std::enable_if_t<std::is_same_v<Library, CUlib_st>>>
    GPULOG_THROWS_ void detach(Library* library) {
        detail::throw_if(gpulog_logger_detach_library(logger_.get(), library));
    }

    /// Connects kernels that were built by hipcc or with -rdc, and were loaded after this `Logger` was created. Other
    /// kernels connect automatically.
    GPULOG_THROWS_ void attach() { detail::throw_if(gpulog_logger_attach_units(logger_.get())); }

    /// Calls `kernel` on the CPU, once for each thread of a grid. Then delivers the messages and throws any kernel
    /// error, as `synchronize` does. An exception that escapes from `kernel` stops the launch, and is rethrown here.
    GPULOG_THROWS_ void run(Dim grid, Dim block, const std::function<void()>& kernel) {
        conclude(launch(grid, block, kernel));
    }

    /// The `try_` methods return the error that `synchronize`, `check` or `run` would throw. The result is always a
    /// `gpulog::Error`, even if the kernel threw another type.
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

    /// Returns the details of the last error from `synchronize`, `check` or `run`, even if another type was thrown.
    std::optional<Error> last_error() const {
        if (!last_) return std::nullopt;
        const Lock lock(last_->busy);
        return last_->error;
    }

    /// Returns the message counts so far. The counts are complete after a flush or a synchronize.
    Stats stats() const { return gpulog_logger_stats(logger_.get()); }

    /// Returns the path of the ring file. Returns an empty string if the ring had to be placed in the process's own
    /// memory, where it does not survive a kill.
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
