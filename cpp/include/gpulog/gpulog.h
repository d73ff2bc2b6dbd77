// The C interface of gpulog. C++ programs include <gpulog/gpulog.hpp>, which is built on it.
//
// A function that can fail returns null, or an error for `gpulog_error_free`. Any thread may call any function. Texts
// are UTF-8 and end with a zero byte.
//
// A program must be compiled with the header of the library that it runs with. The number in the library's soname
// rises when that takes a rebuild.

#ifndef GPULOG_H
#define GPULOG_H

// Generated from cpp/capi: `GPULOG_BLESS=1 cargo test -p gpulog-capi` writes it again.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Code that only holds kernels refers to the library weakly, so that it links without it.
#define GPULOG_WEAK __attribute__((weak))

// Stands for the CPU, and for an error that concerns no device.
#define GPULOG_NO_DEVICE -1

// Formats of the console: lines that start with the block and the thread.
#define GPULOG_FORMAT_TEXT 1

// Lines with no prefix.
#define GPULOG_FORMAT_PLAIN 2

// One object a line.
#define GPULOG_FORMAT_JSON 3

// As text, behind the rank, the device and the time.
#define GPULOG_FORMAT_FULL 4

// When the ring is full, a thread waits, within bounds.
#define GPULOG_WHEN_FULL_WAIT 1

// It counts its message lost.
#define GPULOG_WHEN_FULL_DROP 2

// It writes over the oldest messages.
#define GPULOG_WHEN_FULL_OVERWRITE 3

// A failure stops the kernel.
#define GPULOG_ON_THROW_TRAP 1

// It ends only its own thread.
#define GPULOG_ON_THROW_EXIT 2

// Causes of a status. Any other value is a refusal of which only the words are known.
#define GPULOG_CAUSE_NONE 0

// What a trap causes.
#define GPULOG_CAUSE_TRAP 1

// The process is ending, and the runtime has gone first.
#define GPULOG_CAUSE_SHUT_DOWN 2

// A launch was refused.
#define GPULOG_CAUSE_LAUNCH 3

// An argument was not valid: of a launch, or of any other call.
#define GPULOG_CAUSE_VALUE 4

// The runtime does not know the symbol, or not yet.
#define GPULOG_CAUSE_SYMBOL 5

// Vendors of a runtime: CUDA.
#define GPULOG_VENDOR_NVIDIA 0

// HIP.
#define GPULOG_VENDOR_AMD 1

// What went wrong.
typedef enum gpulog_error_kind {
    // A kernel threw.
    GPULOG_ERROR_THROW,
    // A kernel failed an assertion.
    GPULOG_ERROR_ASSERTION,
    // A kernel written in Rust panicked.
    GPULOG_ERROR_PANIC,
    // The hardware stopped a kernel: an illegal address, or a trap with no message.
    GPULOG_ERROR_FAULT,
    // A launch was refused, or would be.
    GPULOG_ERROR_LAUNCH,
    // A time limit ran out.
    GPULOG_ERROR_TIMEOUT,
    // A setting or an argument is not valid.
    GPULOG_ERROR_SETTING,
    // A module can't be attached.
    GPULOG_ERROR_MODULE,
    // There is no driver, or it refused a call.
    GPULOG_ERROR_DRIVER,
    // A file, or a resource of the system, can't be had.
    GPULOG_ERROR_IO,
} gpulog_error_kind;

// What happened.
typedef enum gpulog_event_kind {
    // A thread printed.
    GPULOG_EVENT_MESSAGE,
    // Messages are missing.
    GPULOG_EVENT_LOST,
    // A kernel failed.
    GPULOG_EVENT_ERROR,
    // gpulog has something to say about itself.
    GPULOG_EVENT_NOTICE,
} gpulog_event_kind;

// How much a message matters.
typedef enum gpulog_level {
    GPULOG_LEVEL_ERROR = 1,
    GPULOG_LEVEL_WARN = 2,
    GPULOG_LEVEL_INFO = 3,
    GPULOG_LEVEL_DEBUG = 4,
    GPULOG_LEVEL_TRACE = 5,
} gpulog_level;

// Which field of a value holds it.
typedef enum gpulog_value_kind {
    // `integer`, in two's complement.
    GPULOG_VALUE_SIGNED,
    // `integer`: an unsigned integer, a `bool`, an address or a null string.
    GPULOG_VALUE_UNSIGNED,
    // `real`.
    GPULOG_VALUE_REAL,
    // `bytes` and `length`. No zero byte follows them.
    GPULOG_VALUE_STRING,
    // None: it is of a type that only Rust has, or damaged.
    GPULOG_VALUE_OTHER,
} gpulog_value_kind;

// What became of the process that wrote a file.
typedef enum gpulog_state {
    // The file can't tell.
    GPULOG_STATE_UNKNOWN,
    // Its logger is alive.
    GPULOG_STATE_RUNNING,
    // It ended its logger, or called `exit`.
    GPULOG_STATE_EXITED,
    // A kernel trapped or faulted.
    GPULOG_STATE_FAULTED,
    // It ended without closing its log.
    GPULOG_STATE_KILLED,
    // Its logger ended while a kernel may still have been running.
    GPULOG_STATE_ABANDONED,
} gpulog_state;

// The events of a logger or of a file, in order. One thread at a time may use it.
typedef struct gpulog_events gpulog_events;

// A ring that kernels print into, and the thread that drains it. The loggers of one device share a ring.
typedef struct gpulog_logger gpulog_logger;

// A thread of a launch.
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

// One thing that happened. What does not apply, or is unknown, is zero or an empty text.
typedef struct gpulog_event {
    enum gpulog_event_kind kind;
    enum gpulog_level level;
    // What `snprintf` gives. `%c` can put a zero byte within it.
    const char *text;
    size_t text_length;
    const char *file;
    uint32_t line;
    const char *kernel;
    struct gpulog_thread thread;
    // Tells the launches of one device apart.
    uint64_t launch;
    // Nanoseconds since 1970: the device's clock, calibrated against the host's.
    uint64_t time;
    // The messages that were lost, or the threads that failed. For a message, 1.
    uint64_t count;
    // False if `count` is a lower bound.
    bool count_is_exact;
    const struct gpulog_value *args;
    size_t arg_count;
    // The GPU's ordinal, or `GPULOG_NO_DEVICE`.
    int32_t device;
} gpulog_event;

// Throws the C++ exception that stands for `error`, which is a `gpulog_error`.
typedef void (*gpulog_raise)(const void *error);

// A failure in a kernel, or an error of gpulog's own.
typedef struct gpulog_error {
    enum gpulog_error_kind kind;
    // All that is known, in a few lines.
    const char *report;
    // The message alone, its place and its count, with the arguments of the first thread to fail.
    const struct gpulog_event *event;
    // The name of the type that was thrown, or empty.
    const char *exception;
    // Throws that type when given this error, if the program has registered the type. Only C++ may call it.
    gpulog_raise raise;
    // The threads that failed, in grid order. Of many, the first 32 warps to fail.
    const struct gpulog_thread *threads;
    size_t thread_count;
    // The file that is kept for `gpulog dump`, or empty.
    const char *kept_file;
    // The error that came after this one, or null. It is freed with this one.
    struct gpulog_error *next;
} gpulog_error;

// A thread of a launch on the CPU.
typedef struct gpulog_cpu_thread {
    uint32_t thread[3];
    uint32_t block[3];
    uint32_t block_dim[3];
    uint32_t grid_dim[3];
    // The kernel's own, and null at first.
    void *frame;
} gpulog_cpu_thread;

// Runs one thread of a kernel. To trap, it returns false.
typedef bool (*gpulog_kernel)(void *user, struct gpulog_cpu_thread *thread);

// For gpulog's own headers: a type that a file throws. Each name is hashed as a descriptor is.
typedef struct gpulog_exception {
    uint64_t name;
    uint64_t file;
    gpulog_raise raise;
} gpulog_exception;

// For gpulog's own headers: how a call of the runtime ended.
typedef struct gpulog_status {
    uint32_t cause;
    const char *name;
    const char *text;
} gpulog_status;

// For gpulog's own headers: what a launch asks for, and what its kernel and its device allow.
typedef struct gpulog_launch {
    // How the asking went. If it failed, the numbers mean nothing.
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
    // Zero where they are not handed out as NVIDIA does it.
    uint32_t device_registers;
    uint64_t device_shared_bytes;
} gpulog_launch;

// Gets every event, in order, on a thread of its own. The event is valid during the call. A sink that returns false
// is reported once, and gets nothing more.
typedef bool (*gpulog_sink)(void *user, const struct gpulog_event *event);

// Is called once, when `user` is no longer needed.
typedef void (*gpulog_release)(void *user);

// For gpulog's own headers: the device that a ring is for.
typedef struct gpulog_device {
    int ordinal;
    char name[256];
    // Added to the device's clock, it gives nanoseconds since 1970.
    uint64_t clock_offset;
    // The nanoseconds of a tick of that clock; zero if it counts nanoseconds.
    uint64_t clock_scale;
    // For copies, which wait for no kernel.
    void *stream;
} gpulog_device;

// For gpulog's own headers: a translation unit, and the runtime that it was compiled with. Each call leaves the
// thread's current device as it found it.
typedef struct gpulog_unit {
    // This field and the next come first in every release, so that a unit of another can be refused.
    uint32_t vendor;
    // The wire version of the header that it was compiled with.
    uint32_t wire_version;
    struct gpulog_status (*current_device)(int *ordinal);
    // Fills in all but the ordinal.
    struct gpulog_status (*open)(struct gpulog_device *device);
    struct gpulog_status (*close)(const struct gpulog_device *device);
    struct gpulog_status (*map)(const struct gpulog_device *device, void *host, size_t bytes);
    struct gpulog_status (*mapped_at)(const struct gpulog_device *device, void *host, void **address);
    struct gpulog_status (*unmap)(const struct gpulog_device *device, void *host);
    struct gpulog_status (*allocate)(const struct gpulog_device *device, size_t bytes, void **address);
    struct gpulog_status (*release)(const struct gpulog_device *device, void *address);
    struct gpulog_status (*copy)(const struct gpulog_device *device, void *to, const void *from, size_t bytes);
    // Waits for `*stream` or, with null, for the device.
    struct gpulog_status (*wait)(const struct gpulog_device *device, void *const *stream);
    // Finds the link and the gate of `module` or, with null, of this unit.
    struct gpulog_status (*locate)(const struct gpulog_device *device, void *module, void **symbols);
    // This thread's last error, which `take` clears.
    struct gpulog_status (*last_error)(bool take);
} gpulog_unit;

// The settings of a logger. What is zero or null comes from its environment variable, or has its default.
typedef struct gpulog_options {
    // `sizeof(gpulog_options)`, by which the library notices a program that was built with another release's header.
    size_t size;
    // Which messages leave the device, as in "debug,block=3,thread=0..4,file=solver.cu:40,limit=100".
    const char *filter;
    // The folder for the ring file.
    const char *dir;
    // The ring's bytes.
    uint64_t capacity;
    // One of the `GPULOG_FORMAT_` values.
    uint32_t format;
    // One of the `GPULOG_WHEN_FULL_` values.
    uint32_t when_full;
    // One of the `GPULOG_ON_THROW_` values.
    uint32_t on_throw;
    // Writes nothing to stdout or stderr.
    bool no_console;
    // For `gpulog_logger_run`, even in a program that has kernels for a GPU.
    bool cpu;
    gpulog_sink sink;
    // Is called even if no logger could be made.
    gpulog_release release;
    void *user;
    // Null, or the unit whose runtime is to be used.
    const struct gpulog_unit *unit;
    // For the GPU that `device` names. With no `unit` that is NVIDIA's, over its driver alone, in this thread's
    // current context if that is on the GPU and otherwise in the primary one. The context must outlive the logger.
    bool on_device;
    int32_t device;
    // A file that records every event. In its name `%p` is the process, `%r` the rank and `%h` the host.
    const char *record;
    // The folder in which the ring is saved after a fault.
    const char *save;
    // Also sends events to the OpenTelemetry collector that the `OTEL_` variables name.
    bool otlp;
} gpulog_options;

// The counts of a ring. They are complete after a flush or a synchronize.
typedef struct gpulog_stats {
    // Read from the ring.
    uint64_t delivered;
    // Never read from the ring.
    uint64_t lost;
    // False if `lost` is a lower bound, as after a fault.
    bool exact;
    // Held back by the filter's `limit`.
    uint64_t limited;
    // Delivered, but missed by a sink that was stuck or broken.
    uint64_t skipped;
} gpulog_stats;

// What a ring file or a recording says about its process.
typedef struct gpulog_postmortem {
    enum gpulog_state state;
    // What `gpulog dump` opens with, in a few lines.
    const char *verdict;
    // What `gpulog dump --where` adds, or null until `gpulog_postmortem_where` is called.
    const char *whereabouts;
    uint32_t pid;
    // The GPU's ordinal, or `GPULOG_NO_DEVICE`.
    int32_t device;
    // The messages that the file holds.
    uint64_t messages;
    // The messages that were lost: a lower bound.
    uint64_t lost;
    // The oldest of the kernels' errors, with the rest as its `next`; or null. They are freed with this.
    struct gpulog_error *errors;
} gpulog_postmortem;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The text of `<gpulog/device.hpp>`, for NVRTC. It includes nothing.
const char *gpulog_device_header(void);

// Calls `kernel` once for each thread of a grid, on the CPU's threads, and returns as a synchronize does. `grid` and
// `block` have three sides each.
//
// # Safety
// The kernel must be safe to call with `user` from many threads at once.
struct gpulog_error *gpulog_logger_run(const struct gpulog_logger *logger,
                                       const uint32_t *grid,
                                       const uint32_t *block,
                                       gpulog_kernel kernel,
                                       void *user);

// For gpulog's own headers: the kernel thread that this thread is running, or null.
//
GPULOG_WEAK struct gpulog_cpu_thread *gpulog_cpu_current(void);

// For gpulog's own headers: says whether the filter lets this block print at `level`. Like the next two, it returns
// false if the thread is to end.
//
GPULOG_WEAK bool gpulog_cpu_enabled(uint32_t level, bool *enabled);

// For gpulog's own headers: waits for the other threads of the block.
//
GPULOG_WEAK bool gpulog_cpu_barrier(void);

// For gpulog's own headers: prints, fails or marks the launch, as the site's entry says.
//
// # Safety
// `entry` must be a whole entry that outlives the launch, and `words` must lead to `count` words.
//
GPULOG_WEAK bool gpulog_cpu_send(const uint32_t *entry, const uint32_t *words, size_t count);

// Frees an error, and those that follow it. Null is allowed.
//
// # Safety
// A function of this library must have returned the error, which must not be used again.
void gpulog_error_free(struct gpulog_error *error);

// Sets `*event` to the next event, which is valid until the next call. It is null if none comes within
// `milliseconds`, or at the end. Zero only looks.
struct gpulog_error *gpulog_events_next(struct gpulog_events *events,
                                        uint64_t milliseconds,
                                        const struct gpulog_event **event);

// Whether the last `gpulog_events_next` came to the end: that of the file, or of the device's last logger.
bool gpulog_events_ended(const struct gpulog_events *events);

// Frees it. Null is allowed.
//
// # Safety
// It must not be in use, or be used again.
void gpulog_events_free(struct gpulog_events *events);

// For gpulog's own headers: registers a type until it is removed.
//
GPULOG_WEAK void gpulog_exception_add(const struct gpulog_exception *exception);

// For gpulog's own headers: undoes `gpulog_exception_add`.
//
GPULOG_WEAK void gpulog_exception_remove(const struct gpulog_exception *exception);

// For gpulog's own headers: returns the bytes of a message's text, without an assertion's condition, and stores them
// if `room` holds them. It adds no zero.
//
// # Safety
// `entry` must be a whole entry, `words` must lead to `count` words, and `text` to `room` bytes.
//
GPULOG_WEAK size_t gpulog_format(const uint32_t *entry, const uint32_t *words, size_t count, char *text, size_t room);

// For gpulog's own headers: says why a launch met `refusal` or, with null, whether it would be refused.
//
// # Safety
// The texts of each status must be valid.
struct gpulog_error *gpulog_launch_explain(const struct gpulog_launch *launch, const struct gpulog_status *refusal);

// Makes a logger for this thread's current device, or for the CPU in a program with no kernels for a GPU, unless the
// options choose. With null for `options`, all are zero. The shared objects that hold its callbacks and its unit are
// never unloaded.
//
// # Safety
// The options' texts and functions must be valid.
struct gpulog_error *gpulog_logger_new(const struct gpulog_options *options, struct gpulog_logger **logger);

// Ends a logger. The last one of a device waits up to five seconds for its kernels, and delivers what is left; any
// other flushes. Null is allowed.
//
// # Safety
// The logger must not be in use, or be used again.
void gpulog_logger_free(struct gpulog_logger *logger);

// Waits for `*stream` or, with null, for the device. Then delivers everything, and returns the kernels' error, or
// else that of a launch that the runtime refused on this thread.
//
// # Safety
// The stream must be valid.
struct gpulog_error *gpulog_logger_synchronize(const struct gpulog_logger *logger, void *const *stream);

// The same with a time limit, for a kernel that may hang. Past it, the error is of kind `GPULOG_ERROR_TIMEOUT` and
// says where each warp was last heard from. The kernel runs on. Here a null `*stream` is the legacy default stream.
//
// # Safety
// The stream must be valid until its kernels have ended.
struct gpulog_error *gpulog_logger_synchronize_timeout(const struct gpulog_logger *logger,
                                                       void *const *stream,
                                                       uint64_t milliseconds);

// The events from now on, for `gpulog_events_next` and `gpulog_events_free`. They may outlive the logger. Up to
// 4 GiB of them wait to be read, most in a temporary file; past that, the program is told what it has missed.
struct gpulog_error *gpulog_logger_subscribe(const struct gpulog_logger *logger, struct gpulog_events **events);

// Returns once all that kernels have printed so far is written. It waits for no kernel, and leaves errors pending.
struct gpulog_error *gpulog_logger_flush(const struct gpulog_logger *logger);

// Returns a pending error without waiting for the GPU or calling its runtime.
struct gpulog_error *gpulog_logger_check(const struct gpulog_logger *logger);

// Waits for the kernels that were launched, and replaces the filter for later ones.
//
// # Safety
// The text must be valid.
struct gpulog_error *gpulog_logger_set_filter(const struct gpulog_logger *logger, const char *filter);

// Attaches the units that could not attach themselves as they were loaded: those of HIP, and some built with -rdc.
struct gpulog_error *gpulog_logger_attach_units(const struct gpulog_logger *logger);

// Attaches a `CUmodule` or a `hipModule_t`, such as one that NVRTC compiled. A `CUlibrary` takes
// `gpulog_logger_attach_library`.
//
// # Safety
// The module must stay loaded until it is detached, or the device's last logger has ended.
struct gpulog_error *gpulog_logger_attach(const struct gpulog_logger *logger, void *module);

// Undoes `gpulog_logger_attach`, so that the module can be unloaded. It first waits up to five seconds for the
// kernels that were launched.
//
// # Safety
// The module must be valid.
struct gpulog_error *gpulog_logger_detach(const struct gpulog_logger *logger, void *module);

// Attaches a `CUlibrary` or a `cudaLibrary_t`. Each context has its own copy of a library: this attaches the copy in
// the logger's context, and makes the driver load that copy if it has not yet.
//
// # Safety
// The library must stay loaded until it is detached, or the device's last logger has ended.
struct gpulog_error *gpulog_logger_attach_library(const struct gpulog_logger *logger, void *library);

// Undoes `gpulog_logger_attach_library`, as `gpulog_logger_detach` does for a module.
//
// # Safety
// The library must be valid.
struct gpulog_error *gpulog_logger_detach_library(const struct gpulog_logger *logger, void *library);

// The counts so far.
struct gpulog_stats gpulog_logger_stats(const struct gpulog_logger *logger);

// The ring file; empty if the ring had to go in memory that a kill takes with it.
const char *gpulog_logger_path(const struct gpulog_logger *logger);

// Reads a ring file, dead or live, or a recording. It needs no GPU, and never writes to the file.
//
// # Safety
// The text must be valid.
struct gpulog_error *gpulog_postmortem_open(const char *path, struct gpulog_postmortem **postmortem);

// Reads the file again for where each warp was last heard from, and sets the field `whereabouts`.
//
// # Safety
// `gpulog_postmortem_open` must have made it, and no other thread may be using it.
struct gpulog_error *gpulog_postmortem_where(struct gpulog_postmortem *postmortem);

// The file's events from its start, for `gpulog_events_free`. They may outlive the post-mortem.
//
// # Safety
// `gpulog_postmortem_open` must have made it.
struct gpulog_error *gpulog_postmortem_events(const struct gpulog_postmortem *postmortem,
                                              struct gpulog_events **events);

// Frees it. Null is allowed.
//
// # Safety
// It must not be in use, or be used again.
void gpulog_postmortem_free(struct gpulog_postmortem *postmortem);

// For gpulog's own headers: registers a unit, and attaches it to the `Logger`s that are alive. Notices about it name
// the source `file`, unless that is null.
//
// # Safety
// The unit and its functions must stay loaded until it is removed. `file` is read only if the unit has this library's
// wire version.
//
GPULOG_WEAK void gpulog_unit_add(const struct gpulog_unit *unit, const char *file);

// For gpulog's own headers: undoes `gpulog_unit_add`. The unit's symbols may be gone already, so they are left
// as they are, and a kernel of its that still runs goes on printing.
//
GPULOG_WEAK void gpulog_unit_remove(const struct gpulog_unit *unit);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* GPULOG_H */
