// Built with -fno-exceptions, and linked with catching.cpp, which is not.
#include <gpulog/cpu.hpp>

void catch_one();

static void require_even(int number) { GPULOG_THROW_IF(number % 2 != 0, std::domain_error, "%d is odd", number); }

int main() {
    gpulog::Options options;
    options.console = false;
    options.on_throw = gpulog::OnThrow::exit;
    gpulog::Logger log(options);
    if (log.try_run(1, 1, [] { require_even(2); }) || log.try_check() || log.try_synchronize()) return 1;
    if (const auto error = log.try_run(1, 1, [] { require_even(3); })) {
        printf("read: %s: %s\n", error->type_name().c_str(), error->text().c_str());
    }
    catch_one();
    fflush(stdout);
    log.run(1, 1, [] { require_even(7); });
}
