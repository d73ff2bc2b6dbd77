// Kernels that nvcc builds with -G, where the writer's functions are not inlined.

#include "expectations.hpp"
#include "kernels.cuh"

static void by_name(gpulog::Logger& log, const std::string& name, unsigned blocks, unsigned threads, unsigned arg) {
    const auto kernel = name == "flood" ? flood : name == "check_index" ? check_index : print_then_throw;
    kernel<<<blocks, threads>>>(arg);
    log.synchronize();
}

TEST(trap) { expect_a_trap(by_name); }
TEST(flood_waits) { expect_a_flood(by_name, gpulog::WhenFull::wait); }
TEST(assertion_exits) { expect_an_assertion(by_name, exiting()); }
