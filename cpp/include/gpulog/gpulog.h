// The C interface of gpulog. C++ programs include <gpulog/gpulog.hpp>, which is built on it.
//
// A function that can fail returns null on success, or an error that you must free with `gpulog_error_free`. Any thread
// may call any function. Strings are UTF-8 and end with a zero byte.
//
// A program must be compiled with the header of the library that it runs with. The number in the library's soname
// increases whenever programs must be rebuilt.

#ifndef GPULOG_H
#define GPULOG_H

// Generated from cpp/capi: `GPULOG_BLESS=1 cargo test -p gpulog-capi` writes it again.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Code that only holds kernels refers to the library weakly, so that it links without it.
#define GPULOG_WEAK __attribute__((weak))

// The device ordinal of the CPU, and of an error that concerns no device.
#define GPULOG_NO_DEVICE -1

// Console format: each line starts with the block and the thread.
#define GPULOG_FORMAT_TEXT 1

// Console format: each line has only the message text, with no prefix.
#define GPULOG_FORMAT_PLAIN 2

// Console format: each line is one JSON object.
#define GPULOG_FORMAT_JSON 3

// Console format: like `GPULOG_FORMAT_TEXT`, but each line starts with the rank, the device and the time.
#define GPULOG_FORMAT_FULL 4

// Console format: exactly the bytes that `printf` would write, with nothing joined or escaped.
#define GPULOG_FORMAT_RAW 5

// When the ring is full, a kernel thread waits for room, for a limited time.
#define GPULOG_WHEN_FULL_WAIT 1

// When the ring is full, a kernel thread drops its message and counts it as lost.
#define GPULOG_WHEN_FULL_DROP 2

// When the ring is full, a kernel thread overwrites the oldest messages.
#define GPULOG_WHEN_FULL_OVERWRITE 3

// A throw or a failed assertion traps, which stops the whole kernel.
#define GPULOG_ON_THROW_TRAP 1

// A throw or a failed assertion ends only the failing thread.
#define GPULOG_ON_THROW_EXIT 2

// The cause in a `gpulog_status` when the call succeeded. Any value that is not a `GPULOG_CAUSE_` constant means a
// failure for which only the runtime's message is known.
#define GPULOG_CAUSE_NONE 0

// Cause: the error that the runtime reports after a trap.
#define GPULOG_CAUSE_TRAP 1

// Cause: the process is exiting, and the runtime has already shut down.
#define GPULOG_CAUSE_SHUT_DOWN 2

// Cause: a launch was rejected.
#define GPULOG_CAUSE_LAUNCH 3

// Cause: an argument of a launch or of another call was not valid.
#define GPULOG_CAUSE_VALUE 4

// Cause: the runtime does not know the symbol, or does not know it yet.
#define GPULOG_CAUSE_SYMBOL 5

// Runtime vendor: NVIDIA, with CUDA.
#define GPULOG_VENDOR_NVIDIA 0

// Runtime vendor: AMD, with HIP.
#define GPULOG_VENDOR_AMD 1

// The category of an error.
typedef enum gpulog_error_kind {
    // A kernel threw an exception, for example with `GPULOG_THROW`.
    GPULOG_ERROR_THROW,
    // A kernel failed an assertion.
    GPULOG_ERROR_ASSERTION,
    // A kernel written in Rust panicked.
    GPULOG_ERROR_PANIC,
    // The hardware stopped a kernel, for example at an illegal address or at a trap with no message.
    GPULOG_ERROR_FAULT,
    // A launch was rejected, or a check found that it would be rejected.
    GPULOG_ERROR_LAUNCH,
    // A time limit expired.
    GPULOG_ERROR_TIMEOUT,
    // A setting or an argument is not valid.
    GPULOG_ERROR_SETTING,
    // A module cannot be attached to the logger.
    GPULOG_ERROR_MODULE,
    // No driver is installed, or a driver call failed.
    GPULOG_ERROR_DRIVER,
    // A file or a system resource is not available.
    GPULOG_ERROR_IO,
} gpulog_error_kind;

// The kind of an event.
typedef enum gpulog_event_kind {
    // A kernel thread printed a message.
    GPULOG_EVENT_MESSAGE,
    // Messages are missing from the log.
    GPULOG_EVENT_LOST,
    // A kernel failed.
    GPULOG_EVENT_ERROR,
    // A notice from gpulog about its own operation.
    GPULOG_EVENT_NOTICE,
} gpulog_event_kind;

// The severity of a message.
typedef enum gpulog_level {
    GPULOG_LEVEL_ERROR = 1,
    GPULOG_LEVEL_WARN = 2,
    GPULOG_LEVEL_INFO = 3,
    GPULOG_LEVEL_DEBUG = 4,
    GPULOG_LEVEL_TRACE = 5,
} gpulog_level;

// The type of a `gpulog_value`, which determines the field that holds the value.
typedef enum gpulog_value_kind {
    // A signed integer, stored in `integer` in two's complement.
    GPULOG_VALUE_SIGNED,
    // An unsigned integer, a `bool`, an address or a null string, stored in `integer`.
    GPULOG_VALUE_UNSIGNED,
    // A floating-point number, stored in `real`.
    GPULOG_VALUE_REAL,
    // A string of `length` bytes at `bytes`, with no terminating zero.
    GPULOG_VALUE_STRING,
    // No field holds the value, because it is damaged or its type exists only in Rust.
    GPULOG_VALUE_OTHER,
} gpulog_value_kind;

// The state of the process that wrote a ring file or a recording: still running, or how it ended.
typedef enum gpulog_state {
    // The file does not show the state.
    GPULOG_STATE_UNKNOWN,
    // The process's logger is still running.
    GPULOG_STATE_RUNNING,
    // The process freed its logger, or called `exit`.
    GPULOG_STATE_EXITED,
    // A kernel trapped or faulted.
    GPULOG_STATE_FAULTED,
    // The process ended without closing its log.
    GPULOG_STATE_KILLED,
    // The process's logger ended while a kernel may still have been running.
    GPULOG_STATE_ABANDONED,
} gpulog_state;

// An iterator over the events of a logger or a file, in order. Only one thread at a time may use it.
typedef struct gpulog_events gpulog_events;

// Receives the messages and errors of kernels. Kernels print into the ring, a ring buffer in host memory, and a
// background thread reads the ring. All loggers of one device share one ring.
typedef struct gpulog_logger gpulog_logger;

// The position of a thread in a kernel launch: its `blockIdx` and its `threadIdx`.
typedef struct gpulog_thread {
    uint32_t block[3];
    uint32_t thread[3];
} gpulog_thread;

// An argument of a message.
typedef struct gpulog_value {
    enum gpulog_value_kind kind;
    uint64_t integer;
    double real;
    const char *bytes;
    size_t length;
} gpulog_value;

// An item in the log: a message, a loss, an error or a notice. A field that does not apply or is unknown is zero or an
// empty string.
typedef struct gpulog_event {
    enum gpulog_event_kind kind;
    enum gpulog_level level;
    // The text. For a message, this is what `snprintf` produces. `%c` can put a zero byte inside the text, so use
    // `text_length` for its length.
    const char *text;
    size_t text_length;
    const char *file;
    uint32_t line;
    const char *kernel;
    struct gpulog_thread thread;
    // A number that identifies the launch on its device.
    uint64_t launch;
    // The time in nanoseconds since 1970. It comes from the device's clock, calibrated against the host's clock.
    uint64_t time;
    // For a loss, the number of lost messages. For an error, the number of failed threads. For a message, 1.
    uint64_t count;
    // False if `count` is a lower bound.
    bool count_is_exact;
    const struct gpulog_value *args;
    size_t arg_count;
    // The GPU's ordinal, or `GPULOG_NO_DEVICE`.
    int32_t device;
} gpulog_event;

// A function that throws the C++ exception for `error`, which points to a `gpulog_error`.
typedef void (*gpulog_raise)(const void *error);

// A failure in a kernel, or an error in a gpulog operation. Free it with `gpulog_error_free`.
typedef struct gpulog_error {
    enum gpulog_error_kind kind;
    // The full report, as a few lines of text.
    const char *report;
    // The error's message, source location and count of failed threads, with the arguments of the first thread that
    // failed.
    const struct gpulog_event *event;
    // The name of the C++ type that was thrown, or an empty string.
    const char *exception;
    // A function that throws that C++ type when it is passed this error. Null unless the program has registered the
    // type. Only C++ code may call it.
    gpulog_raise raise;
    // The threads that failed, in grid order. If many failed, the array covers only the first 32 warps that failed.
    const struct gpulog_thread *threads;
    size_t thread_count;
    // The path of the log file that was kept for `gpulog dump`, or an empty string.
    const char *kept_file;
    // The next error, or null. Freeing this error also frees the next.
    struct gpulog_error *next;
} gpulog_error;

// The position of a kernel thread in a launch on the CPU.
typedef struct gpulog_cpu_thread {
    uint32_t thread[3];
    uint32_t block[3];
    uint32_t block_dim[3];
    uint32_t grid_dim[3];
    // Reserved for the kernel's own use. Initially null.
    void *frame;
} gpulog_cpu_thread;

// A function that runs one thread of a kernel on the CPU. It returns true normally, or false to trap.
typedef bool (*gpulog_kernel)(void *user, struct gpulog_cpu_thread *thread);

// Internal to gpulog's headers. Describes an exception type that a source file throws. `name` and `file` are hashes,
// computed with the same function as the hash of a site descriptor.
typedef struct gpulog_exception {
    uint64_t name;
    uint64_t file;
    gpulog_raise raise;
} gpulog_exception;

// Internal to gpulog's headers. The result of a call to the CUDA or HIP runtime.
typedef struct gpulog_status {
    uint32_t cause;
    const char *name;
    const char *text;
} gpulog_status;

// Internal to gpulog's headers. The configuration of a launch, and the limits of its kernel and its device.
typedef struct gpulog_launch {
    // The result of querying the limits. If the query failed, the limits are not valid.
    struct gpulog_status asked;
    uint32_t grid[3];
    uint32_t block[3];
    uint64_t shared_bytes;
    uint32_t kernel_registers;
    uint32_t kernel_threads;
    uint64_t kernel_static_shared_bytes;
    uint64_t kernel_dynamic_shared_bytes;
    uint32_t device_grid[3];
    uint32_t device_block[3];
    uint32_t device_threads;
    // Zero if the device does not allocate registers as NVIDIA GPUs do.
    uint32_t device_registers;
    uint64_t device_shared_bytes;
} gpulog_launch;

// A callback that receives every event, in order, on its own thread. The event is valid only during the call.
//
// Return true to continue. If the callback returns false, gpulog reports that once and sends it no more events.
typedef bool (*gpulog_sink)(void *user, const struct gpulog_event *event);

// A callback that is called once, when `user` is no longer needed.
typedef void (*gpulog_release)(void *user);

// Internal to gpulog's headers. The device that a ring belongs to.
typedef struct gpulog_device {
    int ordinal;
    char name[256];
    // The offset that converts the device's clock to nanoseconds since 1970.
    uint64_t clock_offset;
    // The nanoseconds per tick of the device's clock, or zero if the clock counts nanoseconds.
    uint64_t clock_scale;
    // The stream for gpulog's copies, so that they do not wait for any kernel.
    void *stream;
} gpulog_device;

// Internal to gpulog's headers. A translation unit, with functions that call the runtime that the unit was compiled
// with. No function changes the calling thread's current device.
typedef struct gpulog_unit {
    // This field and `wire_version` come first in every release, so that the library can reject a unit from another
    // release.
    uint32_t vendor;
    // The wire protocol version of the header that the unit was compiled with.
    uint32_t wire_version;
    struct gpulog_status (*current_device)(int *ordinal);
    // Fills in every field of `device` except the ordinal.
    struct gpulog_status (*open)(struct gpulog_device *device);
    struct gpulog_status (*close)(const struct gpulog_device *device);
    struct gpulog_status (*map)(const struct gpulog_device *device, void *host, size_t bytes);
    struct gpulog_status (*mapped_at)(const struct gpulog_device *device, void *host, void **address);
    struct gpulog_status (*unmap)(const struct gpulog_device *device, void *host);
    struct gpulog_status (*allocate)(const struct gpulog_device *device, size_t bytes, void **address);
    struct gpulog_status (*release)(const struct gpulog_device *device, void *address);
    struct gpulog_status (*copy)(const struct gpulog_device *device, void *to, const void *from, size_t bytes);
    // Waits for `*stream`, or for the whole device if `stream` is null.
    struct gpulog_status (*wait)(const struct gpulog_device *device, void *const *stream);
    // Finds the addresses of gpulog's two device symbols, the link and the gate. Searches `module`, or this unit if
    // `module` is null.
    struct gpulog_status (*locate)(const struct gpulog_device *device, void *module, void **symbols);
    // Returns the calling thread's last runtime error. If `take` is true, also clears the error.
    struct gpulog_status (*last_error)(bool take);
} gpulog_unit;

// The settings of a logger. A setting that is zero or null comes from its environment variable, or has its default.
typedef struct gpulog_options {
    // Set this to `sizeof(gpulog_options)`. The library uses the size to detect a program that was built with the
    // header of another release.
    size_t size;
    // The filter that selects which messages kernels send to the host, such as
    // "debug,block=3,thread=0..4,file=solver.cu:40,limit=100".
    const char *filter;
    // The folder for the ring file.
    const char *dir;
    // The size of the ring in bytes.
    uint64_t capacity;
    // One of the `GPULOG_FORMAT_` values.
    uint32_t format;
    // One of the `GPULOG_WHEN_FULL_` values.
    uint32_t when_full;
    // One of the `GPULOG_ON_THROW_` values.
    uint32_t on_throw;
    // If true, the logger writes nothing to stdout or stderr.
    bool no_console;
    // If true, the logger is for `gpulog_logger_run` on the CPU, even in a program that has GPU kernels.
    bool cpu;
    // A function that receives every event, or null.
    gpulog_sink sink;
    // A function that is called when `user` is no longer needed, or null. It is called even if creating the logger
    // fails.
    gpulog_release release;
    // The pointer that is passed to `sink` and `release`.
    void *user;
    // The translation unit whose CUDA or HIP runtime the logger uses, or null.
    const struct gpulog_unit *unit;
    // If true, the logger is for the GPU whose ordinal is `device`.
    //
    // If `unit` is null, that GPU is an NVIDIA GPU, and the logger uses only the driver API. The logger then uses the
    // calling thread's current context if that context is on the GPU, and otherwise the primary context. The context
    // must outlive the logger.
    bool on_device;
    int32_t device;
    // The path of a file in which every event is recorded. In the file name, `%p` is replaced by the process ID, `%r`
    // by the rank and `%h` by the host name.
    const char *record;
    // The folder in which a copy of the ring is saved after a fault.
    const char *save;
    // If true, events are also sent to the OpenTelemetry collector that the `OTEL_` environment variables name.
    bool otlp;
} gpulog_options;

// The message counts of a logger's ring. The counts are complete after a flush or a synchronize.
typedef struct gpulog_stats {
    // The number of messages that were read from the ring.
    uint64_t delivered;
    // The number of messages that were lost before they could be read from the ring.
    uint64_t lost;
    // False if `lost` is only a lower bound, for example after a fault.
    bool exact;
    // The number of messages that the filter's `limit` suppressed.
    uint64_t limited;
    // The number of delivered messages that a stuck or failed sink missed.
    uint64_t skipped;
} gpulog_stats;

// A summary of a ring file or a recording. `gpulog_postmortem_open` creates it.
typedef struct gpulog_postmortem {
    enum gpulog_state state;
    // The few lines at the start of `gpulog dump`, which say how the process ended.
    const char *verdict;
    // The report of `gpulog dump --where`, which shows where each warp last printed. Null until
    // `gpulog_postmortem_where` is called.
    const char *whereabouts;
    uint32_t pid;
    // The GPU's ordinal, or `GPULOG_NO_DEVICE`.
    int32_t device;
    // The number of messages in the file.
    uint64_t messages;
    // The number of messages that were lost. This is a lower bound.
    uint64_t lost;
    // The oldest kernel error, or null. Later errors follow in its `next` chain. `gpulog_postmortem_free` frees them.
    struct gpulog_error *errors;
} gpulog_postmortem;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Returns the source text of `<gpulog/device.hpp>`, to put before source code that NVRTC compiles. The text includes
// no other headers. Do not free it.
const char *gpulog_device_header(void);

// Calls `kernel` on the CPU, once for each thread of a grid. Then delivers the messages and returns the kernel's
// error, as `gpulog_logger_synchronize` does. `grid` and `block` each point to three dimensions: x, y and z.
//
// # Safety
// It must be safe to call `kernel` with `user` from many threads at once.
struct gpulog_error *gpulog_logger_run(const struct gpulog_logger *logger,
                                       const uint32_t *grid,
                                       const uint32_t *block,
                                       gpulog_kernel kernel,
                                       void *user);

// Internal to gpulog's headers. Returns the kernel thread that the calling CPU thread is running, or null.
//
GPULOG_WEAK struct gpulog_cpu_thread *gpulog_cpu_current(void);

// Internal to gpulog's headers. Sets `*enabled` to whether the filter lets this block print at `level`. Returns false
// if the kernel thread must end.
//
GPULOG_WEAK bool gpulog_cpu_enabled(uint32_t level, bool *enabled);

// Internal to gpulog's headers. Waits for the other threads of the block. Returns false if the kernel thread must end.
//
GPULOG_WEAK bool gpulog_cpu_barrier(void);

// Internal to gpulog's headers. Prints a message, reports a failure or records the kernel's name, according to
// `entry`, which describes the macro call. Returns false if the kernel thread must end.
//
// # Safety
// `entry` must point to a complete entry that outlives the launch. `words` must point to `count` words.
//
GPULOG_WEAK bool gpulog_cpu_send(const uint32_t *entry, const uint32_t *words, size_t count);

// Frees `error` and all errors in its `next` chain. Does nothing if `error` is null.
//
// # Safety
// `error` must have been returned by a function of this library, and must not be used again.
void gpulog_error_free(struct gpulog_error *error);

// Waits up to `milliseconds` for the next event, and sets `*event` to it. With zero milliseconds, does not wait.
//
// Sets `*event` to null if the time expires or the events have ended. The event is valid until the next call.
struct gpulog_error *gpulog_events_next(struct gpulog_events *events,
                                        uint64_t milliseconds,
                                        const struct gpulog_event **event);

// Returns true if the last call of `gpulog_events_next` reached the end of the events. The events end at the end of
// the file, or after the device's last logger has ended.
bool gpulog_events_ended(const struct gpulog_events *events);

// Frees `events`. Does nothing if `events` is null.
//
// # Safety
// `events` must not be in use, and must not be used again.
void gpulog_events_free(struct gpulog_events *events);

// Internal to gpulog's headers. Registers an exception type until `gpulog_exception_remove` is called.
//
GPULOG_WEAK void gpulog_exception_add(const struct gpulog_exception *exception);

// Internal to gpulog's headers. Undoes `gpulog_exception_add`.
//
GPULOG_WEAK void gpulog_exception_remove(const struct gpulog_exception *exception);

// Internal to gpulog's headers. Formats a message, and returns the length of its text in bytes. Copies the text to
// `text` if it fits in `room` bytes, with no terminating zero. The text omits an assertion's condition.
//
// # Safety
// `entry` must point to a complete entry, `words` to `count` words, and `text` to `room` bytes.
//
GPULOG_WEAK size_t gpulog_format(const uint32_t *entry, const uint32_t *words, size_t count, char *text, size_t room);

// Internal to gpulog's headers. Returns an error that explains why `launch` was rejected with the status `refusal`. If
// `refusal` is null, returns an error only if the launch would be rejected.
//
// # Safety
// The strings in each status must be valid.
struct gpulog_error *gpulog_launch_explain(const struct gpulog_launch *launch, const struct gpulog_status *refusal);

// Creates a logger, and stores it in `*logger`. Free it with `gpulog_logger_free`.
//
// Unless `options` selects a device, the logger is for the calling thread's current device. In a program with no GPU
// kernels, it is for the CPU. If `options` is null, every option is zero.
//
// The shared objects that contain the logger's callbacks and its translation unit are never unloaded.
//
// # Safety
// The strings and functions in `options` must be valid.
struct gpulog_error *gpulog_logger_new(const struct gpulog_options *options, struct gpulog_logger **logger);

// Ends and frees a logger. Does nothing if `logger` is null.
//
// The last logger of a device waits up to five seconds for the device's kernels, and then delivers the remaining
// events. Any other logger only flushes.
//
// # Safety
// `logger` must not be in use, and must not be used again.
void gpulog_logger_free(struct gpulog_logger *logger);

// Waits for `*stream`, or for the whole device if `stream` is null. Then delivers all events, and returns any kernel
// error. If no kernel failed, returns the error of any launch that the runtime rejected on this thread.
//
// # Safety
// `*stream` must be a valid stream.
struct gpulog_error *gpulog_logger_synchronize(const struct gpulog_logger *logger, void *const *stream);

// Like `gpulog_logger_synchronize`, but waits no longer than `milliseconds`. Use it for a kernel that may hang.
//
// If the time expires, returns an error of kind `GPULOG_ERROR_TIMEOUT` that shows where each warp last printed. The
// kernel keeps running. In this function, a null `*stream` always means the legacy default stream.
//
// # Safety
// `*stream` must stay valid until its kernels have finished.
struct gpulog_error *gpulog_logger_synchronize_timeout(const struct gpulog_logger *logger,
                                                       void *const *stream,
                                                       uint64_t milliseconds);

// Stores an iterator over all future events in `*events`. Read it with `gpulog_events_next`, and free it with
// `gpulog_events_free`. The iterator may outlive the logger.
//
// Up to 4 GiB of events can wait to be read, most of them in a temporary file. Beyond that limit, an event of kind
// `GPULOG_EVENT_LOST` reports the messages that the program missed.
struct gpulog_error *gpulog_logger_subscribe(const struct gpulog_logger *logger, struct gpulog_events **events);

// Waits until every message printed so far is written. Does not wait for kernels to finish. Their errors stay pending
// for a later check or synchronize.
struct gpulog_error *gpulog_logger_flush(const struct gpulog_logger *logger);

// Returns a pending kernel error, or null, without waiting for the GPU or calling its runtime.
struct gpulog_error *gpulog_logger_check(const struct gpulog_logger *logger);

// Waits for all launched kernels, and then replaces the filter for later launches. `filter` has the syntax of the
// environment variable `GPULOG`.
//
// # Safety
// `filter` must be a valid string.
struct gpulog_error *gpulog_logger_set_filter(const struct gpulog_logger *logger, const char *filter);

// Attaches the translation units that could not attach themselves when they were loaded: all HIP units, and some CUDA
// units that were built with `-rdc`.
struct gpulog_error *gpulog_logger_attach_units(const struct gpulog_logger *logger);

// Connects the kernels of a `CUmodule` or a `hipModule_t`, such as a module that NVRTC compiled, to the logger. For a
// `CUlibrary`, use `gpulog_logger_attach_library`.
//
// # Safety
// The module must stay loaded until it is detached, or the device's last logger has ended.
struct gpulog_error *gpulog_logger_attach(const struct gpulog_logger *logger, void *module);

// Undoes `gpulog_logger_attach`, so that the module can be unloaded. First waits up to five seconds for all launched
// kernels.
//
// # Safety
// The module must be valid.
struct gpulog_error *gpulog_logger_detach(const struct gpulog_logger *logger, void *module);

// Connects the kernels of a `CUlibrary` or a `cudaLibrary_t` to the logger.
//
// Each context has its own copy of a library. This function attaches the copy in the logger's context, and makes the
// driver load that copy if necessary.
//
// # Safety
// The library must stay loaded until it is detached, or the device's last logger has ended.
struct gpulog_error *gpulog_logger_attach_library(const struct gpulog_logger *logger, void *library);

// Undoes `gpulog_logger_attach_library`, as `gpulog_logger_detach` does for a module.
//
// # Safety
// The library must be valid.
struct gpulog_error *gpulog_logger_detach_library(const struct gpulog_logger *logger, void *library);

// Returns the message counts so far.
struct gpulog_stats gpulog_logger_stats(const struct gpulog_logger *logger);

// Returns the path of the ring file. Returns an empty string if the ring had to be placed in the process's own memory,
// where it does not survive a kill.
const char *gpulog_logger_path(const struct gpulog_logger *logger);

// Reads the ring file or recording at `path`, and stores its summary in `*postmortem`. Free the summary with
// `gpulog_postmortem_free`.
//
// This function needs no GPU and never writes to the file. The process that wrote the file may still be running.
//
// # Safety
// `path` must be a valid string.
struct gpulog_error *gpulog_postmortem_open(const char *path, struct gpulog_postmortem **postmortem);

// Reads the file again to find where each warp last printed, and sets `postmortem->whereabouts`.
//
// # Safety
// `postmortem` must come from `gpulog_postmortem_open`, and no other thread may be using it.
struct gpulog_error *gpulog_postmortem_where(struct gpulog_postmortem *postmortem);

// Stores an iterator over all of the file's events in `*events`. Free the iterator with `gpulog_events_free`. It may
// outlive `postmortem`.
//
// # Safety
// `postmortem` must come from `gpulog_postmortem_open`.
struct gpulog_error *gpulog_postmortem_events(const struct gpulog_postmortem *postmortem,
                                              struct gpulog_events **events);

// Frees `postmortem`. Does nothing if `postmortem` is null.
//
// # Safety
// `postmortem` must not be in use, and must not be used again.
void gpulog_postmortem_free(struct gpulog_postmortem *postmortem);

// Internal to gpulog's headers. Registers a translation unit, and attaches it to every existing logger. Notices about
// the unit name the source file `file`, unless `file` is null.
//
// # Safety
// The unit and its functions must stay loaded until the unit is removed. `file` is read only if the unit has the same
// wire protocol version as this library.
//
GPULOG_WEAK void gpulog_unit_add(const struct gpulog_unit *unit, const char *file);

// Internal to gpulog's headers. Undoes `gpulog_unit_add`. The unit's device symbols are not changed, because they may
// already be unloaded. So any kernel of the unit that is still running continues to print.
//
GPULOG_WEAK void gpulog_unit_remove(const struct gpulog_unit *unit);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* GPULOG_H */
