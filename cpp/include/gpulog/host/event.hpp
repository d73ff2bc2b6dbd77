// What a sink gets.

#include <chrono>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace gpulog {

/// How much a message matters.
enum class Level { error = GPULOG_LEVEL_ERROR, warn, info, debug, trace };

/// Coordinates, or the sides of a grid or a block.
struct Dim {
    unsigned x, y, z;

    constexpr Dim(unsigned width = 1, unsigned height = 1, unsigned depth = 1) : x(width), y(height), z(depth) {}
    /// From a `dim3`.
    template <class Other, class = decltype(Other::z)>
    constexpr Dim(const Other& other) : Dim(other.x, other.y, other.z) {}

    friend constexpr bool operator==(Dim a, Dim b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
    friend constexpr bool operator!=(Dim a, Dim b) { return !(a == b); }
};

/// An argument. A `bool`, an address and a null string are unsigned; a type that only Rust has is `std::monostate`.
using Value = std::variant<std::monostate, std::int64_t, std::uint64_t, double, std::string>;

/// One thing that happened. What does not apply, or is unknown, is zero or empty.
struct Event {
    enum class Kind {
        /// A thread printed.
        message = GPULOG_EVENT_MESSAGE,
        /// Messages are missing.
        lost = GPULOG_EVENT_LOST,
        /// A kernel failed.
        error = GPULOG_EVENT_ERROR,
        /// gpulog has something to say about itself.
        notice = GPULOG_EVENT_NOTICE,
    };

    Kind kind = Kind::message;
    Level level = Level::info;
    /// For a message, what `snprintf` gives.
    std::string text;
    std::vector<Value> args;
    std::string file;
    unsigned line = 0;
    /// Known if the kernel opens with `GPULOG_KERNEL()`.
    std::string kernel;
    Dim block{0, 0, 0}, thread{0, 0, 0};
    /// Tells the launches of one device apart.
    std::uint64_t launch = 0;
    /// The device's clock, calibrated against the host's.
    std::chrono::system_clock::time_point time;
    /// The messages that were lost, or the threads that failed. For a message, 1.
    std::uint64_t count = 0;
    /// False if `count` is a lower bound.
    bool count_is_exact = true;
    /// The GPU's ordinal, or `GPULOG_NO_DEVICE`.
    int device = GPULOG_NO_DEVICE;
};

namespace detail {

inline Dim dim_of(const std::uint32_t (&sides)[3]) { return {sides[0], sides[1], sides[2]}; }

inline Value value_of(const gpulog_value& value) {
    switch (value.kind) {
        case GPULOG_VALUE_SIGNED: return std::int64_t(value.integer);
        case GPULOG_VALUE_UNSIGNED: return value.integer;
        case GPULOG_VALUE_REAL: return value.real;
        case GPULOG_VALUE_STRING: return std::string(value.bytes, value.length);
        default: return {};
    }
}

/// Into an event that exists, so that its strings keep their room.
inline void copy_event(const gpulog_event& from, Event& to) {
    to.kind = Event::Kind(from.kind);
    to.level = Level(from.level);
    to.text.assign(from.text, from.text_length);
    to.args.clear();
    for (std::size_t index = 0; index < from.arg_count; ++index) to.args.push_back(value_of(from.args[index]));
    to.file = from.file;
    to.line = from.line;
    to.kernel = from.kernel;
    to.block = dim_of(from.thread.block);
    to.thread = dim_of(from.thread.thread);
    to.launch = from.launch;
    using Clock = std::chrono::system_clock;
    to.time = Clock::time_point(std::chrono::duration_cast<Clock::duration>(std::chrono::nanoseconds(from.time)));
    to.count = from.count;
    to.count_is_exact = from.count_is_exact;
    to.device = from.device;
}

}  // namespace detail
}  // namespace gpulog
