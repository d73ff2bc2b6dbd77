// The macros inside Thrust's algorithms: on CUDA under nvcc, and on its OpenMP back end under a host compiler.

#include "harness.hpp"

#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/transform.h>

struct Density {
    __host__ __device__ double operator()(int pressure) const {
        GPULOG_THROW_IF(pressure <= 0, std::domain_error, "pressure %d", pressure);
        GPULOG_PRINT("pressure {} is fine", pressure);
        return 1.5 * pressure;
    }
};

using Count = thrust::counting_iterator<int>;

static void expect_each_line_once(const std::string& output, int last) {
    std::multiset<std::string> found, expected;
    std::istringstream lines(output);
    for (std::string line; std::getline(lines, line);) found.insert(line);
    for (int pressure = 1; pressure <= last; ++pressure) {
        expected.insert("pressure " + std::to_string(pressure) + " is fine");
    }
    CHECK(found == expected);
}

TEST(the_host_back_end_prints_and_throws) {
    expect_each_line_once(output_of([] { thrust::for_each(thrust::host, Count(1), Count(4), Density()); }), 3);
    const auto error = THROWN(std::domain_error, thrust::for_each(thrust::host, Count(-2), Count(4), Density()));
    CHECK_EQ(std::string(error.what()), "pressure -2");
}

TEST(the_device_back_end_prints_whole_lines) {
    const std::string output = output_of([] {
        gpulog::Options options;
        options.format = gpulog::LineFormat::plain;
        gpulog::Logger log(options);
        thrust::device_vector<double> densities(500);
        thrust::transform(Count(1), Count(501), densities.begin(), Density());
        log.synchronize();
        CHECK(densities[499] == 750.0);
    });
    expect_each_line_once(output, 500);
}

#ifdef __CUDACC__
TEST(a_throw_on_cuda_unwinds_past_a_device_vector) {
    Recorder log(exiting());
    const auto step = [&](int first) {
        thrust::device_vector<double> densities(100);
        thrust::transform(Count(first), Count(first + 100), densities.begin(), Density());
        log.synchronize();
    };
    CHECK_EQ(std::string(THROWN(std::domain_error, step(0)).what()), "pressure 0");
    CHECK(log.last_error()->count() == 1 && log.last_error()->count_is_exact());
    log.all.clear();
    step(1);
    CHECK_EQ(log.texts().size(), 100);
}

TEST(after_a_trap_thrust_throws_first_and_the_logger_has_the_cause) {
    Recorder log;
    THROWN(thrust::system_error, thrust::for_each(thrust::device, Count(0), Count(1), Density()));
    CHECK_EQ(std::string(THROWN(std::domain_error, log.synchronize()).what()), "pressure 0");
}
#endif
