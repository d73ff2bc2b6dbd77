// The unit with exceptions, in a program whose other has none.
#include <gpulog/cpu.hpp>

void catch_one() {
    gpulog::Options options;
    options.on_throw = gpulog::OnThrow::exit;
    try {
        gpulog::Logger(options).run(1, 1, [] { GPULOG_THROW(std::domain_error, "%d is odd", 5); });
    } catch (const std::domain_error& error) {
        printf("caught: %s\n", error.what());
    }
}
