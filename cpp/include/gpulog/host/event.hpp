// The events that a sink receives.

#include <chrono>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace gpulog {

/// The severity of a message.
enum class Level { error = GPULOG_LEVEL_ERROR, warn, info, debug, trace };

/// The coordinates of a block or a thread, or the dimensions of a grid or a block.
struct Dim {
    unsigned x, y, z;

    constexpr Dim(unsigned width = 1, unsigned height = 1, unsigned depth = 1) : x(width), y(height), z(depth) {}
    /// Converts from a `dim3`, or another type with the members `x`, `y` and `z`.
    template <class Other, class = decltype(Other::z)>
    constexpr Dim(const Other& other) : Dim(other.x, other.y, other.z) {}

    friend constexpr bool operator==(Dim a, Dim b) { return a.x == b.x && a.y == b.y && a.z == b.z; }
    friend constexpr bool operator!=(Dim a, Dim b) { return !(a == b); }
};

/// An argument of a message. A `bool`, an address and a null string are stored as `std::uint64_t`. A value whose type
/// exists only in Rust is stored as `std::monostate`.
using Value = std::variant<std::monostate, std::int64_t, std::uint64_t, double, std::string>;

/// An item in the log: a message, a loss, an error or a notice. A field that does not apply or is unknown is zero or
/// empty.
struct Event {
    enum class Kind {
        /// A kernel thread printed a message.
        message = GPULOG_EVENT_MESSAGE,
        /// Messages are missing from the log.
        lost = GPULOG_EVENT_LOST,
        /// A kernel failed.
        error = GPULOG_EVENT_ERROR,
        /// A notice from gpulog about its own operation.
        notice = GPULOG_EVENT_NOTICE,
    };

    Kind kind = Kind::message;
    Level level = Level::info;
    /// The text. For a message, this is what `snprintf` produces.
    std::string text;
    std::vector<Value> args;
    std::string file;
    unsigned line = 0;
    /// The kernel's name. It is known if the kernel's body starts with `GPULOG_KERNEL()`.
    std::string kernel;
    Dim block{0, 0, 0}, thread{0, 0, 0};
    /// A number that identifies the launch on its device.
    std::uint64_t launch = 0;
    /// The time of the event. It comes from the device's clock, calibrated against the host's clock.
    std::chrono::system_clock::time_point time;
    /// For a loss, the number of lost messages. For an error, the number of failed threads. For a message, 1.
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
