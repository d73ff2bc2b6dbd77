// gpulog over the driver alone, with no unit that nvcc compiled. It runs on a GPU, and over the mock driver.

#include "libcuda.hpp"

#include <unistd.h>

#include <thread>

using Kind = gpulog::Event::Kind;

static void succeeds(gpulog_error* error) {
    if (error) fail(__FILE__, __LINE__, error->report);
}

/// Through the C interface, as ctypes would.
static gpulog_logger* c_logger(const Kernels& kernels) {
    gpulog_options options{};
    options.size = sizeof options;
    options.no_console = options.on_device = true;
    gpulog_logger* logger = nullptr;
    succeeds(gpulog_logger_new(&options, &logger));
    succeeds(gpulog_logger_attach(logger, kernels.module));
    return logger;
}

static unsigned count_messages(gpulog_events* events) {
    unsigned messages = 0;
    for (const gpulog_event* event = nullptr; succeeds(gpulog_events_next(events, 0, &event)), event;) {
        messages += event->kind == GPULOG_EVENT_MESSAGE;
    }
    return messages;
}

TEST(c_polls_for_events) {
    const Kernels kernels;
    gpulog_logger* logger = c_logger(kernels);
    gpulog_events* events = nullptr;
    const gpulog_event* event = nullptr;
    succeeds(gpulog_logger_subscribe(logger, &events));
    succeeds(gpulog_events_next(events, 1, &event));
    CHECK(!event && !gpulog_events_ended(events));
    kernels.launch("flood", 1, 1, 3);
    for (unsigned round = 0; round < 3; ++round) {
        succeeds(gpulog_events_next(events, 20'000, &event));
        CHECK(event && event->device == 0 && event->arg_count == 2 && event->args[1].integer == round);
    }
    kernels.launch("flood", 2, 32, 1);
    gpulog_logger_free(logger);
    CHECK(count_messages(events) == 64 && gpulog_events_ended(events));
    gpulog_events_free(events);
}

TEST(c_waits_with_a_time_limit) {
    const Kernels kernels;
    gpulog_logger* logger = c_logger(kernels);
    void* const stream = new_stream();
    for (void* const* awaited : {&stream, static_cast<void* const*>(nullptr)}) {
        kernels.launch("dawdle", 1, 1, 400, stream);
        gpulog_error* error = gpulog_logger_synchronize_timeout(logger, awaited, 10);
        CHECK(error && error->kind == GPULOG_ERROR_TIMEOUT && error->event->device == 0);
        CHECK_HAS(error->report, "did not end within 10ms");
        gpulog_error_free(error);
        succeeds(gpulog_logger_synchronize_timeout(logger, awaited, 30'000));
    }
    CHECK_EQ(gpulog_logger_stats(logger).delivered, 800);
    gpulog_logger_free(logger);
}

TEST(cpp_waits_with_a_time_limit) {
    using namespace std::chrono_literals;
    const Kernels kernels;
    Listener listener(kernels);
    gpulog::Logger& log = *listener.log;
    for (const auto awaited : {std::optional(new_stream()), std::optional<void*>()}) {
        kernels.launch("dawdle", 1, 1, 400, awaited.value_or(nullptr));
        CHECK(THROWN(gpulog::Error, log.synchronize_for(10ms, awaited)).kind() == gpulog::Error::Kind::timeout);
        CHECK(log.try_synchronize(awaited, -1ms).value().kind() == gpulog::Error::Kind::timeout);
        log.synchronize_for(30s, awaited);
    }
    CHECK_EQ(log.stats().delivered, 800);
}

TEST(c_opens_a_postmortem_that_agrees_with_the_live_error) {
    const Kernels kernels;
    gpulog_logger* logger = c_logger(kernels);
    kernels.launch("flood", 1, 32, 2);
    succeeds(gpulog_logger_synchronize(logger, nullptr));
    kernels.launch("check_index", 1, 32, 31);
    gpulog_error* live = gpulog_logger_synchronize(logger, nullptr);
    CHECK(live && live->kind == GPULOG_ERROR_ASSERTION);
    gpulog_logger_free(logger);

    gpulog_postmortem* found = nullptr;
    gpulog_events* events = nullptr;
    succeeds(gpulog_postmortem_open(live->kept_file, &found));
    CHECK(found->state == GPULOG_STATE_FAULTED && found->device == 0 && found->pid == unsigned(getpid()));
    CHECK(found->messages == 64 && found->lost == 0 && found->errors && !found->errors->next && !found->whereabouts);
    CHECK_EQ(std::string(live->report),
             found->errors->report + ("\nthe log is kept: gpulog dump " + std::string(live->kept_file)));
    CHECK_HAS(live->report, "\n  on GPU 0\nthe trap ended the launch: ");
    CHECK_HAS(found->verdict, "index 31 of 31");
    succeeds(gpulog_postmortem_where(found));
    CHECK_HAS(found->whereabouts, "1 warp seen");
    succeeds(gpulog_postmortem_events(found, &events));
    gpulog_postmortem_free(found);
    CHECK(count_messages(events) == 64 && gpulog_events_ended(events));
    gpulog_events_free(events);
    gpulog_error_free(live);

    gpulog_error* missing = gpulog_postmortem_open("/no/such.ring", &found);
    CHECK(missing && missing->kind == GPULOG_ERROR_IO && missing->event->device == GPULOG_NO_DEVICE);
}

TEST(a_gpu_that_is_not_there_is_named) {
    CHECK_HAS(THROWN(gpulog::Error, gpulog::Logger::on_device(99)).what(), "could not open GPU 99");
}

TEST(two_contexts_each_have_a_ring) {
    const Kernels in_primary;
    Listener first(in_primary);
    const Kernels in_own(0, Kernels::In::own_context);
    Listener second(in_own);
    CHECK(first.log->path() != second.log->path());
    CHECK_HAS(THROWN(gpulog::Error, first.log->attach(in_own.module)).what(), "a different context");
    in_primary.launch("flood", 1, 1, 2);
    in_own.launch("flood", 1, 1, 3);
    first.log->synchronize();
    second.log->synchronize();
    CHECK(first.all.size() == 2 && second.all.size() == 3);
}

TEST(a_thread_with_no_context_attaches) {
    const Kernels kernels;
    std::optional<Listener> listener;
    std::thread([&] { listener.emplace(kernels); }).join();
    kernels.launch("flood", 1, 1, 2);
    listener->log->synchronize();
    CHECK_EQ(listener->all.size(), 2);
}

TEST(detaching_cuts_no_kernel_short) {
    const Kernels kernels;
    Listener listener(kernels);
    kernels.launch("dawdle", 1, 1, 20);
    listener.log->detach(kernels.module);
    kernels.launch("flood", 1, 1, 1);
    listener.log->synchronize();
    CHECK_EQ(listener.all.size(), 20);
}

TEST(c_attaches_a_library_before_its_first_launch) {
    const Kernels context;
    const Library library;
    gpulog_logger* logger = c_logger(context);
    succeeds(gpulog_logger_attach_library(logger, library.handle));
    library.launch(context, "flood", 2);
    succeeds(gpulog_logger_detach_library(logger, library.handle));
    library.launch(context, "flood", 1);
    succeeds(gpulog_logger_synchronize(logger, nullptr));
    CHECK_EQ(gpulog_logger_stats(logger).delivered, 2);
    gpulog_error* error = gpulog_logger_attach_library(logger, nullptr);
    CHECK(error && error->kind == GPULOG_ERROR_SETTING);
    CHECK_HAS(error->report, "the argument `library` is null");
    gpulog_error_free(error);
    CUDA(cuLibraryUnload, library.handle);
    gpulog_logger_free(logger);
}

TEST(each_context_attaches_its_own_copy_of_a_library) {
    const Library library;
    const Kernels in_primary;
    Listener first(in_primary);
    const Kernels in_own(0, Kernels::In::own_context);
    Listener second(in_own);
    const auto messages_of_a_round = [&] {
        first.all.clear(), second.all.clear();
        library.launch(in_primary, "flood", 2);
        library.launch(in_own, "flood", 3);
        first.log->synchronize();
        second.log->synchronize();
        return std::to_string(first.all.size()) + " and " + std::to_string(second.all.size());
    };
    // The other context is current.
    first.log->attach(library.handle);
    CHECK_EQ(messages_of_a_round(), "2 and 0");
    std::thread([&] { second.log->attach(library.handle); }).join();
    CHECK_EQ(messages_of_a_round(), "2 and 3");
    first.log->detach(library.handle);
    CHECK_EQ(messages_of_a_round(), "0 and 3");
    second.log->set_filter("off");
    CHECK_EQ(messages_of_a_round(), "0 and 0");
}

TEST(a_failure_comes_out_of_a_library) {
    const Kernels context;
    const Library library;
    Listener listener(context);
    listener.log->attach(library.handle);
    library.launch(context, "check_index", 0);
    CHECK_HAS(THROWN(gpulog::Error, listener.log->synchronize()).text(), "index 0 of 0");
}

/// Runs `call` on another thread, while a kernel sends 3,200 messages and a stream captures in each of the three modes.
static void during_a_capture(const std::function<void(Listener&, void* capturing)>& call) {
    const Kernels kernels;
    void *const running = new_stream(), *const capturing = new_stream(), *graph = nullptr;
    for (const int mode : {0, 1, 2}) {
        Listener listener(kernels);
        const std::string path = listener.log->path();
        kernels.launch("dawdle", 1, 32, 100, running);
        CUDA(cuStreamBeginCapture_v2, capturing, mode);
        std::thread([&] { call(listener, capturing); }).join();
        CUDA(cuStreamEndCapture, capturing, &graph);
        listener.log.reset();
        CHECK(listener.all.size() == 3'200 && listener.of(Kind::message).size() == 3'200);
        CHECK(access(path.c_str(), F_OK) != 0);
    }
}

TEST(ending_during_a_capture_loses_nothing) {
    during_a_capture([](Listener& listener, void*) {
        listener.log.reset();
        CHECK_EQ(listener.all.size(), 3'200);
    });
}

TEST(a_synchronize_leaves_a_capture_intact) {
    during_a_capture([](Listener& listener, void* capturing) {
        CHECK_HAS(THROWN(gpulog::Error, listener.log->synchronize(capturing)).what(), "it is capturing a graph");
        listener.log->synchronize();
        CHECK_EQ(listener.all.size(), 3'200);
    });
}

TEST(a_new_filter_leaves_a_capture_intact) {
    during_a_capture([](Listener& listener, void*) { listener.log->set_filter("off"); });
}
