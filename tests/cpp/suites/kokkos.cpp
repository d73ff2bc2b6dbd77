// The macros inside Kokkos's patterns, on its Serial back end.

#include "harness.hpp"

#include <Kokkos_Core.hpp>

KOKKOS_INLINE_FUNCTION double density(double pressure, int cell) {
    GPULOG_THROW_IF(pressure <= 0, std::domain_error, "pressure %g in cell %d", pressure, cell);
    return 1.5 * pressure;
}

static double total_density(const Kokkos::View<double*>& pressures, int cells) {
    double total = 0;
    const auto add = KOKKOS_LAMBDA(int cell, double& sum) {
        GPULOG_ASSERT_FMT(cell < pressures.extent_int(0), "cell {}", cell);
        sum += density(pressures(cell), cell);
    };
    Kokkos::parallel_reduce(Kokkos::RangePolicy<Kokkos::Serial>(0, cells), add, total);
    return total;
}

TEST(a_parallel_for_prints) {
    const std::string output = output_of([] {
        const Kokkos::ScopeGuard kokkos;
        const auto print = KOKKOS_LAMBDA(int cell) {
            GPULOG_PRINTF("cell %d: ", cell);
            GPULOG_PRINT("{:.2f}", density(cell, cell));
        };
        Kokkos::parallel_for(Kokkos::RangePolicy<Kokkos::Serial>(1, 3), print);
    });
    CHECK_EQ(output, "cell 1: 1.50\ncell 2: 3.00\n");
}

TEST(a_failure_comes_out_of_a_parallel_reduce) {
    const Kokkos::ScopeGuard kokkos;
    const Kokkos::View<double*> pressures("pressures", 3);
    pressures(0) = 2, pressures(1) = -1, pressures(2) = 4;
    CHECK_EQ(std::string(THROWN(std::domain_error, total_density(pressures, 3)).what()), "pressure -1 in cell 1");
    pressures(1) = 2;
    CHECK_EQ(THROWN(gpulog::Error, total_density(pressures, 4)).text(), "cell < pressures.extent_int(0): cell 3");
    CHECK_EQ(total_density(pressures, 3), 12.0);
}
