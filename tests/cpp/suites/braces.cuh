// The scenarios of formats with braces, and of sites that print only their first messages. Part of scenarios.cu.

#if !defined(__CUDACC__)
struct __nv_fp8_e4m3 {
    unsigned char bits;
};
struct __nv_fp8_e5m2 {
    unsigned char bits;
};
#endif
#if !defined(__CUDACC__) && !defined(__HIP__)
struct float3 {
    float x, y, z;
};
#endif

namespace mesh {

struct Cell {
    int index : 20;
    float3 centre;
    const char* name;
    double weights[2];
    void* left_out;
};
GPULOG_FIELDS(Cell, name, index, centre, weights)

template <class T>
struct Pair {
    T first, second;
};
template <class T>
GPULOG_FIELDS(Pair<T>, first, second)

}  // namespace mesh

/// As `std::array`, which device code can't use.
template <class T, std::size_t count>
struct Fixed {
    T all[count];
    __host__ __device__ const T& operator[](int at) const { return all[at]; }
};

constexpr int kOfTheHost = 7;

template <class... T>
__host__ __device__ void print_least(T...) {
    (GPULOG_PRINT("{} {:#x}", T(static_cast<T>(1) << (sizeof(T) * 8 - 1)), T(-2)), ...);
}

__host__ __device__ void print_with_braces(const char* null) {
    GPULOG_PRINT("{} {} {} {} {} {}", kOfTheHost, 'x', true, green, Phase::oil, reinterpret_cast<int*>(0xabc0));
    print_least(std::int8_t(), std::uint16_t(), std::int64_t(), static_cast<__uint128_t>(0));
    GPULOG_PRINT("{} {:.3} {:.3f} {:+9.2e} {} {} {}", 0.1f, 3.14159, 3.14159, 1234.5, 1e20, 1e-7f, 2.5);
    GPULOG_PRINT("{1:>{0}}|{2:*^7}|{2:.1}|{3}|{{{0:03}}}\n", 4, 12, "mid", null);
    GPULOG_PRINT("{} {} {} {}", from_bits<__half>(0x3e00), from_bits<Bf16>(0xc020), from_bits<__nv_fp8_e4m3>(0xfe),
                 from_bits<__nv_fp8_e5m2>(0x3e));
    const mesh::Cell cell{-5, {1, 2.5f, -3}, "inlet", {0.25, 0.75}, nullptr};
    GPULOG_PRINT("{} {:.2f}", cell, cell.centre);
    GPULOG_PRINT("{}", mesh::Pair<mesh::Pair<short>>{{-1, 2}, {3, 4}});
    const short tile[2][3] = {{1, -2, 3}, {4, 5, -6}};
    const char unterminated[2] = {'a', 'b'};
    const float3 points[2] = {{1, 2, 3}, {4, 5, 6}};
    GPULOG_PRINT("{::>2} {} {} {}", tile, gpulog::span(tile[1], 3), unterminated, Fixed<int, 2>{{8, 9}});
    GPULOG_PRINT("{} {} {}", gpulog::span(points, 2), gpulog::span(tile[0], -1), "end");
    GPULOG_PRINT("");
}

__global__ void with_braces(const char* null) { print_with_braces(null); }

static const std::vector<std::string> kWithBraces = {
    "7 x true 1 1 0xabc0",
    "-128 -0x2",
    "32768 0xfffe",
    "-9223372036854775808 -0x2",
    "170141183460469231731687303715884105728 0xfffffffffffffffffffffffffffffffe",
    "0.1 3.14 3.142 +1.23e+03 1e+20 1e-07 2.5",
    "  12|**mid**|m|(null)|{004}",
    "1.5 -2.5 -448 1.5",
    "Cell { name: \"inlet\", index: -5, centre: (1, 2.5, -3), weights: [0.25, 0.75] } (1.00, 2.50, -3.00)",
    "Pair { first: Pair { first: -1, second: 2 }, second: Pair { first: 3, second: 4 } }",
    "[[ 1, -2,  3], [ 4,  5, -6]] [4, 5, -6] ab [8, 9]",
    "[(1, 2, 3), (4, 5, 6)] [] end",
    "",
};

TEST(braces_take_many_types) {
    Recorder log;
    launch<const char*>(log, 1, 1, with_braces, nullptr);
    CHECK_EQ(log.all.size(), kWithBraces.size());
    std::string lines;
    for (std::size_t at = 0; at < kWithBraces.size(); ++at) {
        CHECK_EQ(log.all[at].text, kWithBraces[at]);
        lines += kWithBraces[at] + "\n";
    }
    CHECK_EQ(output_of([] { print_with_braces(nullptr); }), lines);
}

__device__ signed char big_tile[1100];

__global__ void tiles() {
    for (int at = 0; at < 1100; ++at) big_tile[at] = static_cast<signed char>(-(at % 100));
    GPULOG_PRINT("{} {}", big_tile, gpulog::span(big_tile, 1000 + 25 * threadIdx.x));
}

TEST(a_tile_is_one_message) {
    const auto list = [](int count) {
        std::string text;
        for (int at = 0; at < count; ++at) text += (at == 0 ? "[" : ", ") + std::to_string(-(at % 100));
        return text;
    };
    Recorder log;
    launch(log, 1, 2, tiles);
    const std::string whole = list(1100) + "] ";
    CHECK(log.texts() == std::multiset{whole + list(1000) + "]", whole + list(1024) + ", ...<1 more element>]"});
}

__host__ __device__ void fail_with_braces(int which) {
    const int pair[] = {which, 2};
    GPULOG_THROW_IF_FMT(which == 0, std::domain_error, "{} of {}", pair, "two");
    GPULOG_ASSERT_FMT(which != 1, "{:#x} {} {}", which, "one", pair);
    GPULOG_ASSERT_FMT(which != 2);
}

__global__ void failing_with_braces(int which) { fail_with_braces(which); }

TEST(failures_take_braces) {
    Recorder log(exiting());
    const std::function<void(int)> ways[] = {[&](int which) { launch(log, 1, 1, failing_with_braces, which); },
                                             [](int which) { fail_with_braces(which); }};
    for (const auto& fail_in : ways) {
        CHECK_EQ(std::string(THROWN(std::domain_error, fail_in(0)).what()), "[0, 2] of two");
        const auto error = THROWN(gpulog::Error, fail_in(1));
        CHECK_EQ(error.text(), "which != 1: 0x1 one [1, 2]");
        CHECK(error.args() == std::vector<gpulog::Value>{std::int64_t(1), "one", std::monostate()});
        CHECK_EQ(THROWN(gpulog::Error, fail_in(2)).text(), "which != 2");
    }
}

__host__ __device__ void print_few(unsigned rounds) {
    for (unsigned round = 0; round < rounds; ++round) {
        GPULOG_ONCE(info, "once\n");
        GPULOG_FIRST_N(40, info, "forty %u\n", round / rounds);
        GPULOG_FIRST_N_FMT(3, info, "three {}", "times");
    }
}

__global__ void few(unsigned rounds) { print_few(rounds); }

TEST(a_site_prints_its_first_messages_and_counts_the_rest) {
    std::string lines = "once\n";
    for (int round = 0; round < 40; ++round) lines += round < 3 ? "forty 0\nthree times\n" : "forty 0\n";
    CHECK_EQ(output_of([] { print_few(50); }), lines);

    Recorder log;
    launch(log, 3, 64, few, 5u);
    launch(log, 1, 40, few, 1u);
    const auto texts = log.texts();
    CHECK(texts.count("once\n") == 1 && texts.count("forty 0\n") == 40 && texts.count("three times") == 3);
    std::uint64_t counted = 0;
    for (const gpulog::Event& lost : log.of(Kind::lost)) counted += lost.count, CHECK_HAS(lost.text, "braces.cuh:");
    CHECK(counted == 3 * 1000 - 44 && log.stats().limited == counted && log.stats().lost == 0);

    log.all.clear();
    log.set_filter("thread=7,limit=2");
    launch(log, 1, 8, few, 5u);
    CHECK_EQ(log.texts().size(), 1 + 2 + 2);
    for (const gpulog::Event& message : log.of(Kind::message)) CHECK_EQ(message.thread.x, 7);
}
