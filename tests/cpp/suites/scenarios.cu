// One set of scenarios for nvcc, hipcc, g++ and clang. NDEBUG must change none of them.
#ifndef NDEBUG
#define NDEBUG
#endif
#include <gpulog/cpu.hpp>

#include "expectations.hpp"
#include "kernels.cuh"

#if defined(__HIP__)
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
using Bf16 = hip_bfloat16;
#elif defined(__CUDACC__)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
using Bf16 = __nv_bfloat16;
#else
struct __half {
    unsigned short bits;
};
struct __nv_bfloat16 {
    unsigned short bits;
};
using Bf16 = __nv_bfloat16;
#endif

using Kind = gpulog::Event::Kind;

template <class... A>
static void launch(gpulog::Logger& log, gpulog::Dim grid, gpulog::Dim block, void (*kernel)(A...), A... args) {
#if defined(__CUDACC__) || defined(__HIP__)
    kernel<<<dim3(grid.x, grid.y, grid.z), dim3(block.x, block.y, block.z)>>>(args...);
    log.synchronize();
#else
    log.run(grid, block, [=] { kernel(args...); });
#endif
}

static void by_name(gpulog::Logger& log, const std::string& name, unsigned blocks, unsigned threads, unsigned arg) {
    launch(log, blocks, threads, name == "flood" ? flood : name == "check_index" ? check_index : print_then_throw, arg);
}

TEST(trap) { expect_a_trap(by_name); }
TEST(flood_waits) { expect_a_flood(by_name, gpulog::WhenFull::wait); }
TEST(flood_drops) { expect_a_flood(by_name, gpulog::WhenFull::drop); }
TEST(flood_overwrites) { expect_a_flood(by_name, gpulog::WhenFull::overwrite); }
TEST(assertion_traps) { expect_an_assertion(by_name, {}); }
TEST(assertion_exits) { expect_an_assertion(by_name, exiting()); }

#define EIGHT(x) x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7
#define TEN_TIMES(text) text text text text text text text text text text
enum Colour : short { red, green };

template <class Half>
__host__ __device__ Half from_bits(unsigned short bits) {
    Half half;
    memcpy(static_cast<void*>(&half), &bits, sizeof half);
    return half;
}

__host__ __device__ void print_values(const char* null) {
    GPULOG_PRINTF("%hhd %hhu|", -100, 200);
    GPULOG_PRINTF("%zu %td %d|", std::size_t(1) << 40, std::ptrdiff_t(-2), 9);
    GPULOG_PRINTF("%f %d %f|", 1.5f, 7, -2.25f);
    GPULOG_PRINTF("%d%% %%s|", 50);
    GPULOG_PRINTF("%*.*f %d%d a{%d|", 8, 3, 3.14159, 1, 2, 3);
    GPULOG_PRINTF("%s|", null);
    GPULOG_PRINTF("%g %g|", from_bits<__half>(0x3e00), from_bits<Bf16>(0xc020));
    GPULOG_PRINTF("%a %g %g|", from_bits<__half>(0x8001), from_bits<__half>(0xfc00), from_bits<__half>(0x7bff));
    GPULOG_PRINTF("%a %p %p %c %d %d|", 0.75, reinterpret_cast<int*>(0xabc0), nullptr, 'x', true, green);
    GPULOG_PRINTF("%lld %llu %+05d %-#6x|", -9223372036854775807LL - 1, ~0ULL, 7, 255u);
    const char unterminated[3] = {'a', 'b', 'c'};
    GPULOG_PRINTF("%.3s %.*s|", unterminated, 2, unterminated);
    GPULOG_PRINTF("%2$s %1$d %2$.1s|", 4, "two");
    GPULOG_PRINTF("no arguments|");
    GPULOG_PRINTF(TEN_TIMES("%d%d%d%d%d%d") "%d%d%d%d|", EIGHT(0), EIGHT(0), EIGHT(0), EIGHT(0), EIGHT(0), EIGHT(0),
                  EIGHT(0), EIGHT(1));
    GPULOG_PRINTF(TEN_TIMES(TEN_TIMES(TEN_TIMES(TEN_TIMES(".")))) "%d\n", 1);
}

__global__ void values(const char* null) { print_values(null); }

static const std::string kValues =
    "-100 200|1099511627776 -2 9|1.500000 7 -2.250000|50% %s|   3.142 12 a{3|(null)|1.5 -2.5|-0x1p-24 -inf 65504|"
    "0x1.8p-1 0xabc0 (nil) x 1 1|-9223372036854775808 18446744073709551615 +0007 0xff  |abc ab|two 4 t|no arguments|"
    "0123456701234567012345670123456701234567012345670123456712345678|" +
    std::string(10'000, '.') + "1\n";

TEST(values_are_those_of_snprintf) {
    Recorder log;
    launch<const char*>(log, 1, 1, values, nullptr);
    CHECK_EQ(log.text(), kValues);
}

TEST(values_are_the_same_in_host_code) {
    CHECK_EQ(output_of([] { print_values(nullptr); }), kValues);
}

enum class Phase : unsigned char { water, oil };

template <class... T>
__host__ __device__ void print_each(T... each) {
    (GPULOG_PRINTF("%d ", each), ...);
}

__host__ __device__ int log2_of(int eight) { return eight == 8 ? 3 : (GPULOG_ASSERT(false), 0); }

__host__ __device__ void print_as_printf_allows(int eight) {
    print_each(log2_of(eight), Phase::oil);
    (void)GPULOG_PRINTF("%llu %lld %lu %zd|", ~0UL, -2L, 3ULL, 4LL);
    GPULOG_PRINTF("%-05d|%05.3d|%+u|%+ d|", 12, 12, 12, 12);
    GPULOG_PRINTF("");
    GPULOG_PRINTF("%.*s", 1 << 30, "end");
}

__global__ void as_printf_allows(int eight) { print_as_printf_allows(eight); }

TEST(what_printf_allows_is_allowed) {
    const std::string expected = "3 1 18446744073709551615 -2 3 4|12   |  012|12|+12|end";
    CHECK_EQ(output_of([] { print_as_printf_allows(8); }), expected);
    Recorder log(exiting());
    launch(log, 1, 1, as_printf_allows, 8);
    CHECK_EQ(log.text(), expected);
    CHECK_EQ(log.all.size(), 5);
    CHECK_EQ(THROWN(gpulog::Error, launch(log, 1, 1, as_printf_allows, 9)).text(), "false");
}

__global__ void strings() {
    char text[41];
    for (unsigned at = 0; at <= threadIdx.x; ++at) text[at] = at < threadIdx.x ? char('a' + threadIdx.x % 26) : '\0';
    GPULOG_PRINTF("%s%d", text, threadIdx.x);
}

TEST(each_lane_has_its_own_string) {
    Recorder log;
    launch(log, 1, 41, strings);
    std::multiset<std::string> expected;
    for (int thread = 0; thread < 41; ++thread) {
        expected.insert(std::string(thread, char('a' + thread % 26)) + std::to_string(thread));
    }
    CHECK(log.texts() == expected);
}

__global__ void diverge() {
    GPULOG_KERNEL();
    if (threadIdx.x % 2 == 0) {
        GPULOG_PRINTF("even %u %u %u %u", threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.y);
    } else {
        GPULOG_WARN("odd %u %u %u %u", threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.y);
    }
}

TEST(events_say_where_they_come_from) {
    Recorder log;
    launch(log, {1, 2}, {5, 3, 3}, diverge);
    const auto texts = log.texts();
    CHECK(log.all.size() == 90 && std::set(texts.begin(), texts.end()).size() == 90);
    for (const gpulog::Event& event : log.all) {
        const bool odd = event.thread.x % 2 != 0;
        std::string expected = odd ? "odd" : "even";
        for (const unsigned at : {event.thread.x, event.thread.y, event.thread.z, event.block.y}) {
            expected += " " + std::to_string(at);
        }
        CHECK_EQ(event.text, expected);
        CHECK(event.level == (odd ? gpulog::Level::warn : gpulog::Level::info) && event.file == __FILE__);
        CHECK(std::chrono::abs(event.time - std::chrono::system_clock::now()) < std::chrono::hours(1));
    }
}

__global__ void fragments() {
    GPULOG_PRINTF("row %d:", threadIdx.x);
    for (int column = 0; column < 3; ++column) GPULOG_PRINTF(" %d", column);
    if (threadIdx.x != 0) GPULOG_PRINTF("\n");
}

TEST(the_console_joins_fragments) {
    const std::string output = output_of([] {
        gpulog::Options options;
        options.format = gpulog::LineFormat::plain;
        gpulog::Logger log(options);
        launch(log, 1, 40, fragments);
    });
    for (int row = 0; row < 40; ++row) CHECK_HAS(output, "row " + std::to_string(row) + ": 0 1 2\n");
    CHECK_EQ(output.size(), 40 * strlen("row 00: 0 1 2\n") - 10);
}

constexpr int kLevelsLine = __LINE__;
__global__ void levels() {
    int evaluated = 0;
    GPULOG_TRACE("t%d", ++evaluated);
    GPULOG_DEBUG("d%d", ++evaluated);
    GPULOG_INFO("i%d", ++evaluated);
    GPULOG_WARN("w%d", ++evaluated);
    GPULOG_ERROR("e%d", ++evaluated);
}

TEST(filters) {
    Recorder log;
    const auto through = [&](const std::string& filter, unsigned blocks, unsigned threads) {
        log.set_filter(filter);
        log.all.clear();
        launch(log, blocks, threads, levels);
        return log.text();
    };
    CHECK_EQ(through("", 1, 1), "i1w2e3");
    CHECK_EQ(through("trace", 1, 1), "t1d2i3w4e5");
    CHECK_EQ(through("off", 1, 1), "");
    CHECK_EQ(through("error,block=3,thread=33..35", 5, 64), "e1e1");
    CHECK(log.all[0].block.x == 3 && log.all[0].thread.x + log.all[1].thread.x == 33 + 34);
    CHECK_EQ(through("file=Scenarios.cu:" + std::to_string(kLevelsLine + 6), 1, 1), "w2");
    CHECK_EQ(through("file=narios.cu", 1, 1), "");
    CHECK_EQ(through("error,limit=3", 2, 50), "e1e1e1");
    CHECK_EQ(log.stats().limited, 97);
    CHECK_HAS(THROWN(gpulog::Error, log.set_filter("loud")).what(), "\"loud\" is not a level");
}

namespace solver {
struct Diverged : std::runtime_error {
    using std::runtime_error::runtime_error;
};
template <class T, int = 2>
struct Bad {
    std::string text;
    explicit Bad(const char* given) : text(given) {}
};
struct Silent {};
}  // namespace solver

namespace {
struct Local : std::logic_error {
    using std::logic_error::logic_error;
};
}  // namespace

__host__ __device__ double density(double p, int cell) {
    GPULOG_THROW_IF(p <= 0, std::domain_error, "pressure %g in cell %d", p, cell);
    return 1.2 * p;
}

__global__ void step(double p) {
    GPULOG_KERNEL();
    GPULOG_PRINTF("%g", density(p, 7));
}

/// Only device code names these types.
template <class E>
__global__ void throw_one(int value) {
    GPULOG_THROW(E, "value %d", value);
}

TEST(one_macro_throws_on_the_host_and_from_the_device) {
    Recorder log(exiting());
    CHECK_EQ(std::string(THROWN(std::domain_error, density(-2, 3)).what()), "pressure -2 in cell 3");
    CHECK_EQ(std::string(THROWN(std::domain_error, launch(log, 3, 40, step, -1.5)).what()), "pressure -1.5 in cell 7");
    CHECK(log.last_error()->count() == 120 && log.last_error()->kernel() == "step" && log.text().empty());
    launch(log, 1, 1, step, 10.0);
    CHECK_EQ(log.text(), "12");
}

TEST(a_throw_comes_back_as_its_own_type) {
    using Bad = solver::Bad<unsigned long>;
    Recorder log([] {
        gpulog::Options options = exiting();
        options.filter = "off";
        return options;
    }());
    CHECK_EQ(std::string(THROWN(solver::Diverged, launch(log, 1, 1, throw_one<solver::Diverged>, 1)).what()),
             "value 1");
    CHECK_EQ(THROWN(Bad, launch(log, 1, 1, throw_one<Bad>, 2)).text, "value 2");
    CHECK_EQ(std::string(THROWN(Local, launch(log, 1, 1, throw_one<Local>, 3)).what()), "value 3");
    const auto silent = THROWN(gpulog::Error, launch(log, 1, 1, throw_one<solver::Silent>, 4));
    CHECK(silent.type_name() == "solver::Silent" && silent.text() == "value 4" && silent.kernel().empty());
    CHECK_HAS(silent.what(), "an unknown kernel threw solver::Silent in 1 thread\n  value 4");
    CHECK_EQ(THROWN(gpulog::Error, launch(log, 1, 1, throw_one<gpulog::Error>, 5)).count(), 1);
}

#define TWO 2
__host__ __device__ void require_even(int i) {
    int conditions = 0, messages = 0;
    GPULOG_ASSERT(++conditions == 1, "%d", ++messages);
    GPULOG_THROW_IF(++conditions != 2, std::logic_error, "%d", ++messages);
    GPULOG_ASSERT(conditions == TWO && messages == 0);
    GPULOG_ASSERT(i % 2 == 0);
    GPULOG_ASSERT(i != TWO, "i is %d%%", i);
}

__global__ void even(int i) { require_even(i + int(threadIdx.x)); }

TEST(an_assertion_keeps_its_condition) {
    Recorder log(exiting());
    launch(log, 1, 1, even, 4);
    CHECK_EQ(THROWN(gpulog::Error, launch(log, 1, 1, even, 3)).text(), "i % 2 == 0");
    CHECK_EQ(THROWN(gpulog::Error, require_even(3)).text(), "i % 2 == 0");
    const auto device = THROWN(gpulog::Error, launch(log, 1, 1, even, 2)),
               host = THROWN(gpulog::Error, require_even(2));
    CHECK_EQ(device.text(), "i != TWO: i is 2%");
    CHECK(host.text() == device.text() && host.kind() == device.kind() && host.args() == device.args());
    CHECK(host.file() == device.file() && host.line() == device.line());

    const auto both = THROWN(gpulog::Error, launch(log, 1, 64, even, 0));
    CHECK(both.others().size() == 1 && both.count() + both.others()[0].count() == 33);
}

TEST(a_block_that_is_too_large_is_reported) {
    Recorder log;
    CHECK(THROWN(gpulog::Error, launch(log, 1, 2048, levels)).kind() == gpulog::Error::Kind::launch);
    launch(log, 1, 1, levels);
    CHECK_EQ(log.text(), "i1w2e3");
}

TEST(a_sink_that_throws_is_reported_once) {
    const std::string output = output_of([] {
        gpulog::Options options;
        options.sink = [](const gpulog::Event&) { throw 1; };
        gpulog::Logger log(options);
        launch(log, 1, 1, step, 1.0);
        launch(log, 1, 1, step, 2.0);
    });
    CHECK_HAS(output, "2.4");
    CHECK_HAS(output, "its callback threw");
    CHECK_EQ(output.find("its callback threw"), output.rfind("its callback threw"));
}

TEST(bad_settings_are_named) {
    gpulog::Options options;
    options.capacity = 0;
    CHECK_HAS(THROWN(gpulog::Error, gpulog::Logger{options}).what(), "a ring takes from 4 KiB");
    setenv("GPULOG_WHEN_FULL", "block", 1);
    const auto error = THROWN(gpulog::Error, gpulog::Logger{});
    CHECK(error.kind() == gpulog::Error::Kind::setting);
    CHECK_HAS(error.what(), "use one of wait, drop, overwrite");
}

#if !defined(__CUDACC__) && !defined(__HIP__)
TEST(a_failure_passes_through_noexcept_and_catch) {
    Recorder log(exiting());
    const auto kernel = []() noexcept {
        try {
            require_even(1);
        } catch (...) {
        }
        GPULOG_PRINTF("went on");
    };
    CHECK(THROWN(gpulog::Error, log.run(2, 3, kernel)).count() == 6 && log.text().empty());
}

TEST(an_exception_that_leaves_a_kernel_comes_out_of_run) {
    Recorder log;
    CHECK_EQ(THROWN(int, log.run(4, 32, [] { throw 7; })), 7);
    launch(log, 1, 1, step, 1.0);
    CHECK_EQ(log.text(), "1.2");
}
#endif

#include "braces.cuh"
#include "exceptions.cuh"
#include "kernel_names.cuh"
