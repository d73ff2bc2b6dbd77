// Host code that links nothing of gpulog's.
#include <gpulog/gpulog.hpp>

struct Plain {};

constexpr int half_of(int even) {
    GPULOG_THROW_IF(even % 2 != 0, std::invalid_argument, "%d is odd", even);
    return even / 2;
}
static_assert(half_of(4) == 2);

/// It has no return, and gets no warning.
int give_up() { GPULOG_THROW(Plain, "no %s", "string"); }

int main(int count, char**) {
    GPULOG_TRACE("trace\n");
    GPULOG_DEBUG("debug\n");
    if (count > 1)
        GPULOG_PRINTF("never\n");
    else
        GPULOG_PRINTF("info %d\n", count);
    GPULOG_WARN("warn\n");
    for (const auto fail : {+[] { half_of(3); }, +[] { give_up(); }, +[] { GPULOG_ASSERT(1 % 2 == 0); }}) {
        try {
            fail();
        } catch (const std::exception& error) {
            puts(error.what());
        }
    }
}
