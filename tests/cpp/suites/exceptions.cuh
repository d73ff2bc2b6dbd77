// Exceptions that take more than a text. It is a part of scenarios.cu.

#include <system_error>

namespace exchange {
/// It takes no text alone.
struct Failure : std::exception {
    std::string file, text;
    unsigned line;

    Failure(std::string in, unsigned at, std::string said) : file(std::move(in)), text(std::move(said)), line(at) {}
};

struct Coded {
    std::vector<gpulog::Value> values;
    bool is_from_a_text = false;

    explicit Coded(std::vector<gpulog::Value> given) : values(std::move(given)) {}
    explicit Coded(const char*) : is_from_a_text(true) {}
};
struct Timeout : Coded {
    using Coded::Coded;
};

enum class Status { late = 7 };
}  // namespace exchange

template <>
struct gpulog::MakeException<exchange::Failure> {
    static exchange::Failure from(const gpulog::Error& error) { return {error.file(), error.line(), error.text()}; }
};

template <class T>
struct gpulog::MakeException<T, std::enable_if_t<std::is_base_of_v<exchange::Coded, T>>> {
    static T from(const gpulog::Error& error) { return T(error.args()); }
};

template <>
struct gpulog::MakeException<std::system_error> {
    static std::system_error from(const gpulog::Error& error) {
        return {int(std::get<std::int64_t>(error.args().at(0))), std::generic_category(), error.text()};
    }
};

template <>
struct gpulog::MakeException<exchange::Status> {
    static exchange::Status from(const gpulog::Error& error) {
        return exchange::Status(std::get<std::int64_t>(error.args().at(0)));
    }
};

constexpr unsigned kExchangeLine = __LINE__;
__host__ __device__ void fail_to_exchange(int way) {
    GPULOG_THROW_IF(way == 0, exchange::Failure, "rank %d is late", 3);
    GPULOG_THROW_IF(way == 1, exchange::Timeout, "%d %u %g %s %c", -1, 2u, 0.5f, "four", '5');
    GPULOG_THROW_IF_FMT(way == 2, exchange::Timeout, "{} {} {} {} {} {}", -1, 2u, 0.5f, "four", true, short(-6));
    GPULOG_THROW_IF(way == 3, std::system_error, "code %d", EDOM);
    GPULOG_THROW_IF(way == 4, std::system_error, "no code");
}

__global__ void exchange_kernel(int way) { fail_to_exchange(way); }

TEST(a_made_exception_is_the_same_from_both_sides) {
    using Values = std::vector<gpulog::Value>;
    const Values first{std::int64_t(-1), std::uint64_t(2), 0.5, "four", std::int64_t('5')};
    const Values second{std::int64_t(-1), std::uint64_t(2), 0.5, "four", std::uint64_t(1), std::int64_t(-6)};
    Recorder log(exiting());
    const std::function<void(int)> sides[] = {[](int way) { fail_to_exchange(way); },
                                              [&](int way) { launch(log, 1, 3, exchange_kernel, way); }};
    for (const auto& run : sides) {
        const auto failure = THROWN(exchange::Failure, run(0));
        CHECK(failure.file == __FILE__ && failure.line == kExchangeLine + 2 && failure.text == "rank 3 is late");
        const auto timeout = THROWN(exchange::Timeout, run(1));
        CHECK(timeout.values == first && !timeout.is_from_a_text);
        CHECK(THROWN(exchange::Timeout, run(2)).values == second);
        CHECK(THROWN(std::system_error, run(3)).code() == std::errc::argument_out_of_domain);
        // What `from` throws comes instead.
        THROWN(std::out_of_range, run(4));
    }
    CHECK(log.last_error()->text() == "no code" && log.last_error()->count() == 3);
}

TEST(a_made_exception_comes_after_a_trap_and_needs_no_host_throw) {
    Recorder log;
    CHECK(THROWN(exchange::Status, launch(log, 1, 1, throw_one<exchange::Status>, 7)) == exchange::Status::late);
}
