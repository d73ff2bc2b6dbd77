// Several translation units and shared objects, under a Logger that the host's compiler built.
//
// Linked in: unit.cu as `plain` and, with GPULOG_NO_CHECKS, as `unchecked`. Loaded later: unit.cu with
// GPULOG_FALLBACK_PRINTF as `plugin`.

#include "harness.hpp"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <cerrno>

using Launch = void(int value, int blocks, int threads);
extern "C" Launch launch_plain, launch_unchecked;

static std::string plugin_file() { return library_file(program_invocation_short_name + std::string("-plugin.so")); }

struct Plugin {
    void* handle = dlopen(plugin_file().c_str(), RTLD_NOW);
    Launch* launch = reinterpret_cast<Launch*>(dlsym(handle, "launch_plugin"));
};

TEST(every_unit_prints) {
    Recorder log(exiting());
    launch_plain(1, 1, 1);
    launch_unchecked(2, 1, 1);
    log.synchronize();
    CHECK_EQ(log.text(), "1 in plain\n2 in unchecked\n");
    launch_plain(-1, 1, 1);
    try {
        log.synchronize();
        CHECK(false);
    } catch (const std::length_error& error) {
        CHECK_EQ(std::string(error.what()), "negative: -1, 0.5");
    }
}

TEST(no_checks_still_evaluates_conditions) {
    Recorder log;
    launch_unchecked(-1, 1, 1);
    launch_unchecked(13, 1, 1);
    log.synchronize();
    CHECK_EQ(log.text(), "-1 in unchecked\n2 conditions\n13 in unchecked\n2 conditions\n");
}

TEST(a_shared_object_comes_and_goes) {
    Recorder log;
    for (int round = 0; round < 2; ++round) {
        const Plugin plugin;
        CHECK(plugin.launch);
        plugin.launch(round, 1, 1);
        log.synchronize();
        plugin.launch(0, 1, 4096);
        CHECK(THROWN(gpulog::Error, log.synchronize()).kind() == gpulog::Error::Kind::launch);
        dlclose(plugin.handle);
        CHECK(!dlopen(plugin_file().c_str(), RTLD_NOW | RTLD_NOLOAD));
        log.set_filter("debug");
    }
    launch_plain(2, 1, 1);
    log.synchronize();
    CHECK_EQ(log.text(), "0 in plugin\n1 in plugin\n2 in plain\n");
}

TEST(loggers_share_a_ring) {
    auto first = std::make_unique<Recorder>();
    Recorder second;
    CHECK_EQ(first->path(), second.path());
    launch_plain(1, 1, 1);
    second.synchronize();
    CHECK_EQ(first->text(), "1 in plain\n");
    first.reset();
    launch_plain(2, 1, 1);
    second.synchronize();
    CHECK_EQ(second.text(), "1 in plain\n2 in plain\n");
}

TEST(with_no_logger_a_throw_still_traps) {
    CHECK_EQ(output_of([] {
                 launch_plain(-1, 1, 1);
                 CHECK_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
             }),
             "");
}

TEST(with_no_logger_the_fallback_prints_a_few_lines) {
    const std::string output = output_of([] {
        Plugin().launch(-1, 4096, 256);
        CHECK_EQ(cudaDeviceSynchronize(), cudaErrorLaunchFailure);
    });
    CHECK_HAS(output, "unit.cu:15: block (");
    CHECK_HAS(output, "): Private: negative: -1, 0.5\n");
    CHECK_EQ(std::count(output.begin(), output.end(), '\n'), 32);
}

TEST(with_a_logger_the_fallback_is_silent) {
    CHECK_EQ(output_of([] {
                 const Plugin plugin;
                 Recorder log;
                 plugin.launch(13, 1, 1);
                 CHECK_EQ(THROWN(gpulog::Error, log.synchronize()).text(), "++evaluated && value != 13");
             }),
             "");
}

/// It is made before the units are, and so ends after they have left.
static std::optional<gpulog::Logger> oldest;

TEST(a_logger_ends_after_its_units) {
    const std::string output = output_of([] {
        oldest.emplace();
        launch_plain(5, 200, 32);
    });
    CHECK_EQ(std::count(output.begin(), output.end(), '\n'), 6'400);
}
