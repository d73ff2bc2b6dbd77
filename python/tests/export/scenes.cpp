// Kernels on the CPU, whose logs the tests export: `scenes SCENE [NUMBER [OTHER]]`.

#include <complex>
#include <csignal>
#include <cstdlib>
#include <gpulog/cpu.hpp>
#include <iostream>
#include <optional>
#include <stdexcept>
#include <string>

__global__ void typed() {
    GPULOG_KERNEL();
    GPULOG_WARN("%d %llu %g %s %p\n", -3, 18446744073709551615ull, 0.5, "a\033\"b", (void*)0x10);
}

__global__ void count(int messages) {
    GPULOG_KERNEL();
    for (int n = 0; n < messages; n++) GPULOG_PRINTF("n = %d\n", n);
}

__global__ void fail() {
    GPULOG_KERNEL();
    GPULOG_THROW(std::domain_error, "pressure %g", -1.5);
}

__global__ void phases(unsigned odd_block) {
    GPULOG_KERNEL();
    if (threadIdx.x % 32 != 0) return;
    GPULOG_PRINTF("load\n");
    GPULOG_DEBUG("loaded\n");
    if (blockIdx.x != odd_block || threadIdx.x == 0) GPULOG_PRINTF("sum\n");
}

template <class T, int N>
struct Eval {
    T value, slopes[N];
};
template <class T, int N>
GPULOG_FIELDS((Eval<T, N>), value, slopes)

enum class Phase { oil };
std::string gpulog_format_as(Phase) { return "oil"; }

__global__ void structured() {
    const std::pair<int, std::string_view> pairs[] = {{1, "a"}, {2, "b"}};
    GPULOG_PRINT("{} {} {} {} {} {} {}", std::complex<double>(1.5, -2), std::complex<int>(3, 4), gpulog::span(pairs, 2),
                 std::optional<int>(7), std::optional<int>(), Eval<float, 2>{0.5, {1, 2}}, Phase::oil);
}

int main(int arguments, char** argument) {
    const std::string scene = argument[1];
    const int number = arguments > 2 ? std::atoi(argument[2]) : 0, other = arguments > 3 ? std::atoi(argument[3]) : 0;
    gpulog::Options options;
    options.console = std::getenv("CONSOLE") != nullptr;
    gpulog::Outputs outputs;
    outputs.otlp = scene == "asks";
    if (scene == "asks") outputs.record = "asked.rec";
    gpulog::Logger log(options, outputs);
    if (scene == "typed" || scene == "asks") log.run(1, 1, [] { typed(); });
    if (scene == "structured") log.run(1, 1, [] { structured(); });
    if (scene == "count" || scene == "fail") log.run(1, 1, [=] { count(number); });
    if (scene == "fail") {
        try {
            log.run(1, 1, [] { fail(); });
        } catch (const std::domain_error&) {
        }
    }
    if (scene == "launches") {
        for (int launch = 0; launch < number; launch++) log.run(1, 32, [] { phases(0); });
    }
    if (scene == "hang") {
        log.run(1, 1, [] { count(1); });
        log.run(number, 64, [] { phases(~0u); });
        log.run(number, 64, [=] { phases(other); });
        log.flush();
        std::raise(SIGKILL);
    }
    std::cout << "ran" << std::endl;
    // A test that has more to do holds stdin open.
    if (std::getenv("LINGER")) std::cin.get();
}
