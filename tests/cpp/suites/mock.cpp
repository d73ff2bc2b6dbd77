// What only the mock driver can show: several GPUs, calls that fail, and races in the registry.

#include "libcuda.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <regex>
#include <thread>

using Kind = gpulog::Event::Kind;

constexpr int kOutOfMemory = 2, kUnknown = 999, kAlways = 1'000'000;

static void fail_next(const char* function, int code, int times) {
    call_driver<void>("mock_fail", function, code, times);
}

static bool has_context(int ordinal) {
    int flags = 0, active = 0;
    CUDA(cuDevicePrimaryCtxGetState, ordinal, &flags, &active);
    return active != 0;
}

/// A unit as nvcc's header registers it, on GPU 3. Its symbols are those of `unit_module`.
static void* unit_module;
static gpulog_unit make_unit() {
    gpulog_unit unit{};
    unit.wire_version = gpulog::detail::wire::kVersion;
    unit.current_device = [](int* ordinal) { return *ordinal = 3, gpulog_status{}; };
    unit.last_error = [](bool) { return gpulog_status{}; };
    unit.locate = [](const gpulog_device*, void*, void** symbols) {
        // It fails with no current context, where a runtime would make one on GPU 0.
        std::size_t bytes = 0;
        CUDA(cuModuleGetGlobal_v2, &symbols[0], &bytes, unit_module, "gpulog_link");
        CUDA(cuModuleGetGlobal_v2, &symbols[1], &bytes, unit_module, "gpulog_gate");
        return gpulog_status{};
    };
    return unit;
}

TEST(a_logger_for_gpu_3_touches_no_other) {
    const Kernels kernels(3);
    static const gpulog_unit unit = make_unit();
    unit_module = kernels.module;
    gpulog_unit_add(&unit, nullptr);
    std::thread([&] {
        Recorder log;
        CHECK_EQ(gpulog::Logger::on_device(3).path(), log.path());
        kernels.launch("flood", 1, 1, 1);
        log.synchronize();
        CHECK(log.all.size() == 1 && log.all[0].device == 3);
    }).join();
    CHECK(!has_context(0) && !has_context(1) && !has_context(2));
}

TEST(a_library_that_fails_to_load_is_an_error_and_can_be_attached_later) {
    const Kernels context(2);
    const Library library;
    Listener listener(context, 2);
    fail_next("cuLibraryGetGlobal", kOutOfMemory, 1);
    const auto error = THROWN(gpulog::Error, listener.log->attach(library.handle));
    CHECK(error.kind() == gpulog::Error::Kind::driver);
    CHECK_HAS(error.what(), "could not attach");
    listener.log->attach(library.handle);
    library.launch(context, "flood", 1);
    listener.log->synchronize();
    CHECK(listener.all.size() == 1 && listener.all[0].device == 2 && !has_context(0));
}

/// It loads a copy of the mock that lacks the function, before anything has loaded the mock itself.
TEST(a_driver_before_cuda_12_takes_modules_and_says_why_it_takes_no_library) {
    CHECK(dlopen(library_file("cuda-11/libcuda.so.1").c_str(), RTLD_NOW));
    const Kernels kernels;
    Listener listener(kernels);
    CHECK_HAS(THROWN(gpulog::Error, listener.log->attach(Library().handle)).what(), "older than 12.0");
    kernels.launch("flood", 1, 1, 1);
    listener.log->synchronize();
    CHECK_EQ(listener.all.size(), 1);
}

TEST(a_unit_for_another_gpu_is_named) {
    CUDA(cuInit, 0);
    static gpulog_unit unit = make_unit();
    unit.locate = [](const gpulog_device*, void*, void**) {
        return gpulog_status{GPULOG_CAUSE_LAUNCH, "cudaErrorNoKernelImageForDevice", "no kernel image is available"};
    };
    gpulog_unit_add(&unit, "old.cu");
    Recorder log;
    log.flush();
    CHECK_EQ(log.text(gpulog::Event::Kind::notice),
             "the kernels of old.cu will print nothing: gpulog could not find its kernels: no kernel image is "
             "available (cudaErrorNoKernelImageForDevice)");
}

TEST(a_module_of_another_wire_version_is_refused) {
    setenv("MOCK_CUDA_WIRE_VERSION", "2", 1);
    const Kernels kernels;
    const auto error = THROWN(gpulog::Error, gpulog::Logger::on_device(0).attach(kernels.module));
    CHECK(error.kind() == gpulog::Error::Kind::bad_module);
    CHECK_HAS(error.what(), "wire version 2");
    CHECK_HAS(error.what(), "rebuild the kernels");

    gpulog_options options{};
    options.size = sizeof options;
    options.on_device = true;
    gpulog_logger* logger = nullptr;
    CHECK(!gpulog_logger_new(&options, &logger));
    const gpulog::detail::OwnedError in_c(gpulog_logger_attach(logger, kernels.module));
    CHECK(in_c && in_c->kind == GPULOG_ERROR_MODULE);
    CHECK_EQ(error.text(), in_c->event->text);
    gpulog_logger_free(logger);
}

TEST(errors_and_events_say_which_gpu) {
    const Kernels on_one(1), on_two(2);
    Listener one(on_one, 1), two(on_two, 2);
    on_one.launch("flood", 1, 1, 1);
    on_two.launch("check_index", 1, 1, 0);
    const auto error = THROWN(gpulog::Error, two.log->synchronize());
    CHECK(error.device() == 2 && two.all.size() == 1 && two.all[0].device == 2);
    CHECK_HAS(error.what(), "on GPU 2");
    one.log->synchronize();
    CHECK(one.all.size() == 1 && one.all[0].device == 1);
}

TEST(full_lines_start_with_rank_device_and_time) {
    const std::string output = output_of([] {
        setenv("GPULOG_FORMAT", " Full ", 1);
        setenv("RANK", "5", 1);
        for (const int ordinal : {1, 2}) {
            const Kernels kernels(ordinal);
            auto log = gpulog::Logger::on_device(ordinal);
            log.attach(kernels.module);
            log.set_filter("limit=1");
            kernels.launch("flood", 1, 1, 2);
        }
    });
    const auto lines = [](const std::string& gpu) {
        return R"(\[rank 5 GPU )" + gpu +
               R"( \d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z\] \[block 0,0,0 thread 0,0,0\] 0 0\n)" + R"(\[rank 5 GPU )" +
               gpu + R"(\] gpulog: lost 1 message at .*\n)";
    };
    if (!std::regex_match(output, std::regex(lines("1") + lines("2")))) fail(__FILE__, __LINE__, output);
}

TEST(a_copy_that_fails_once_fails_one_call) {
    const Kernels kernels;
    Listener listener(kernels);
    for (const int code : {kOutOfMemory, kUnknown}) {
        kernels.launch("flood", 1, 1, 1);
        fail_next("cuMemcpyDtoHAsync_v2", code, 1);
        CHECK(THROWN(gpulog::Error, listener.log->synchronize()).kind() == gpulog::Error::Kind::driver);
        listener.log->synchronize();
    }
    CHECK(listener.all.size() == 2 && listener.log->stats().exact);
}

TEST(a_wait_that_is_refused_frees_nothing) {
    const Kernels kernels;
    Listener listener(kernels);
    const std::string path = listener.log->path();
    fail_next("cuCtxSynchronize", kUnknown, kAlways);
    kernels.launch("dawdle", 1, 1, 20);
    listener.log.reset();
    CHECK_EQ(listener.of(Kind::message).size(), 20);
    CHECK_HAS(listener.text(Kind::notice),
              "could not wait for the kernels, so later messages are not shown: error 999");
    CHECK(access(path.c_str(), F_OK) == 0 && call_driver<bool>("mock_ring_is_registered"));
}

/// Synchronizes with a kernel while another stream captures, which the wait for a process with no graph would ruin.
static void synchronize_beside_a_capture(const Kernels& kernels, Listener& listener) {
    void *const capturing = new_stream(), *graph = nullptr;
    kernels.launch("flood", 1, 1, 1, new_stream());
    CUDA(cuStreamBeginCapture_v2, capturing, 0);
    listener.log->synchronize();
    CUDA(cuStreamEndCapture, capturing, &graph);
    CHECK_EQ(listener.of(Kind::message).size(), 1);
}

TEST(a_driver_with_graph_ids_needs_no_drawing) {
    setenv("MOCK_CUDA_VERSION", "13010", 1);
    fail_next("cuGraphDebugDotPrint", kUnknown, kAlways);
    const Kernels kernels;
    Listener listener(kernels);
    // Only the wait for a process that is known to have no graph makes this call.
    fail_next("cuCtxSynchronize", kUnknown, 1);
    CHECK(THROWN(gpulog::Error, listener.log->synchronize()).kind() == gpulog::Error::Kind::driver);
    synchronize_beside_a_capture(kernels, listener);
}

TEST(a_capture_stays_intact_where_no_graph_id_can_be_had) {
    fail_next("cuGraphDebugDotPrint", kUnknown, kAlways);
    const Kernels kernels;
    Listener listener(kernels);
    synchronize_beside_a_capture(kernels, listener);
}

/// Until `stop`, loads and unloads a unit as `dlopen` and `dlclose` would.
static std::thread churn_units(const std::atomic<bool>& stop) {
    return std::thread([&stop] {
        static const gpulog_unit unit = make_unit();
        static const gpulog_exception exception{};
        while (!stop) {
            gpulog_unit_add(&unit, nullptr);
            gpulog_exception_add(&exception);
            gpulog_exception_remove(&exception);
            gpulog_unit_remove(&unit);
        }
    });
}

TEST(the_last_logger_ends_in_its_own_free_while_units_load) {
    const Kernels kernels(3), others(3);
    unit_module = others.module;
    std::atomic<bool> stop{false};
    std::thread loader = churn_units(stop);
    for (int round = 0; round < 200; ++round) {
        gpulog::Options options;
        options.capacity = 4'096;
        Listener listener(kernels, 3, options);
        const std::string path = listener.log->path();
        kernels.launch("flood", 1, 1, 1);
        listener.log.reset();
        CHECK(listener.all.size() == 1 && access(path.c_str(), F_OK) != 0);
    }
    stop = true;
    loader.join();
}

TEST(a_child_that_is_forked_while_units_load_can_end) {
    const Kernels kernels(3);
    unit_module = kernels.module;
    Listener listener(kernels, 3);
    static const gpulog_unit lasting = make_unit();
    gpulog_unit_add(&lasting, nullptr);
    std::atomic<bool> stop{false};
    std::thread loader = churn_units(stop), asker([&] {
        while (!stop) listener.log->attach();
    });
    for (int round = 0; round < 200; ++round) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(20);
            CHECK_HAS(THROWN(gpulog::Error, listener.log->synchronize()).what(), "belongs to the parent");
            // What its static destructors do.
            gpulog_unit_remove(&lasting);
            gpulog_exception_remove(nullptr);
            listener.log.reset();
            exit(0);
        }
        int status = -1;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    stop = true;
    loader.join();
    asker.join();
}
