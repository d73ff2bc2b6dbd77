// What the kernels of kernels.cuh must give, however they were compiled.
#pragma once

#include "harness.hpp"

/// Attaches if need be, launches a kernel by its name with one argument, and synchronizes.
using Launcher = void (*)(gpulog::Logger&, const std::string& kernel, unsigned blocks, unsigned threads, unsigned arg);

inline void expect_a_trap(Launcher launch) {
    Recorder log;
    const auto exception = THROWN(std::overflow_error, launch(log, "print_then_throw", 1, 256, 5));
    CHECK_EQ(std::string(exception.what()), "thread 5 of the block");
    const gpulog::Error error = log.last_error().value();
    CHECK(error.kind() == gpulog::Error::Kind::thrown && !error.count_is_exact());
    CHECK_EQ(error.type_name(), "std::overflow_error");
    CHECK(error.args() == std::vector<gpulog::Value>{std::uint64_t(5), "the block"});
    CHECK_HAS(error.what(), "kernel `print_then_throw` threw std::overflow_error in 1 thread");
    CHECK_HAS(error.what(), "kernels.cuh:8, block (0,0,0), thread (5,0,0)");
    CHECK_EQ(error.kept_file(), log.path());
    std::multiset<std::string> expected;
    for (int thread = 0; thread < 256; ++thread) {
        expected.insert("thread " + std::to_string(thread) + " has " + std::to_string(thread / 2) +
                        (thread % 2 ? ".5\n" : ".0\n"));
    }
    CHECK(log.texts() == expected);
    CHECK_EQ(log.of(gpulog::Event::Kind::error).size(), 1);
}

/// A million messages into 64 KiB.
inline void expect_a_flood(Launcher launch, gpulog::WhenFull policy) {
    std::vector<std::uint64_t> next(10'000);
    std::uint64_t delivered = 0, lost = 0;
    std::string last_loss;
    gpulog::Options options;
    options.capacity = 64 << 10;
    options.when_full = policy;
    options.sink = [&](const gpulog::Event& event) {
        if (event.kind == gpulog::Event::Kind::lost) lost += event.count, last_loss = event.text;
        if (event.kind != gpulog::Event::Kind::message) return;
        const auto thread = std::get<std::uint64_t>(event.args.at(0)),
                   round = std::get<std::uint64_t>(event.args.at(1));
        CHECK(thread == event.block.x * 100 + event.thread.x && round >= next.at(thread));
        next[thread] = round + 1;
        ++delivered;
    };
    Recorder log(options);
    launch(log, "flood", 100, 100, 100);
    CHECK_EQ(delivered + lost, 1'000'000);
    if (policy == gpulog::WhenFull::wait) CHECK_EQ(last_loss, "");
    CHECK(log.stats().delivered == delivered && log.stats().lost == lost && log.stats().exact);
}

/// Two blocks of 32 threads assert `index < 60`.
inline void expect_an_assertion(Launcher launch, gpulog::Options options) {
    Recorder log(options);
    const auto error = THROWN(gpulog::Error, launch(log, "check_index", 2, 32, 60));
    CHECK(error.kind() == gpulog::Error::Kind::assertion && error.others().empty());
    CHECK_HAS(error.text(), "index < length: index 6");
    CHECK_EQ(error.kernel(), "check_index");
    CHECK(error.count() == 4 && error.threads().size() == 4);
    for (unsigned at = 0; at < 4; ++at) {
        CHECK(error.threads()[at].block == gpulog::Dim(1, 0, 0) && error.threads()[at].thread.x == 28 + at);
    }
    if (options.on_throw == gpulog::OnThrow::exit) {
        CHECK(error.count_is_exact());
        launch(log, "check_index", 2, 32, 64);
    }
}
