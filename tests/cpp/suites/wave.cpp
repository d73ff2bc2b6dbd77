// The C++ writer on the CPU, as a wave of 64 lanes that are threads, into the real ring and drain. It also tests what
// the library does with units.

#include "threads.hpp"

#include <unistd.h>

#include <fstream>

using Kind = gpulog::Event::Kind;

namespace {

#define SITE(Name, kind, level, format)                                        \
    struct Name {                                                              \
        GPULOG_TEXT_(kind, level, Printf, 0, literal(format), "", literal("")) \
    }
SITE(One, kKindMessage, kLevelInfo, "one %u");
SITE(Other, kKindMessage, kLevelInfo, "other %u");
SITE(Text, kKindMessage, kLevelInfo, "%s %u");
SITE(Two, kKindMessage, kLevelInfo, "%u %u");
SITE(Bare, kKindMessage, kLevelInfo, "bare");
SITE(Mixed, kKindMessage, kLevelInfo, "%hhd %llu %f %s %s %p %g");
SITE(Fails, kKindThrow, kLevelError, "fails %u %s");
SITE(FailsToo, kKindThrow, kLevelError, "fails too %u %s");
struct Kernel {
    GPULOG_TEXT_(kKindKernel, kLevelInfo, Printf, 0, literal(""), "", literal(""))
    static constexpr KernelName name() { return KernelName::from_signature("kernel", "void kernel()"); }
};

template <class S, class... A>
void write(A... args) {
    Site<S, A...>::template send<Writer<Cpu>>(args...);
}

template <class S, class... A>
void report(A... args) {
    Site<S, A...>::template send<Failure<Cpu>>(args...);
}

/// A ring file's parts, as words.
struct Image {
    std::vector<u32> sites, marks, slots, ring;

    explicit Image(const std::string& path) {
        std::ifstream in(path, std::ios::binary);
        const auto read = [&](u64 bytes) {
            std::vector<u32> words(bytes / 4);
            CHECK(in.read(reinterpret_cast<char*>(words.data()), bytes));
            return words;
        };
        const auto header = read(file::kHeaderBytes);
        sites = read(header[file::kSiteBytes / 4]);
        marks = read(header[file::kMarkCount / 4] * record::kCellBytes);
        slots = read(header[file::kSlotCount / 4] * slot::kSlotBytes);
        ring = read(header[file::kRingCells / 4] * record::kCellBytes);
    }

    std::vector<u32> cell(u32 index) const { return {&ring[index * 4], &ring[index * 4 + 4]}; }

    /// No two writers agree on the time.
    void clear_times() {
        for (u32 at = 0; at < ring.size(); at += 4) {
            if (ring[at + 3] & record::kTagFirst) ring[at + 4] = ring[at + 5] = 0;
        }
        marks[4 + 2] = marks[4 + 3] = slots[slot::kTime / 4] = slots[slot::kTime / 4 + 1] = 0;
    }
};

gpulog::Options small_ring(gpulog::WhenFull policy = gpulog::WhenFull::wait) {
    gpulog::Options options = exiting();
    options.capacity = 4096;
    options.when_full = policy;
    return options;
}

}  // namespace

TEST(a_wave_of_64_writes_a_record_for_each_half) {
    gpulog_unit_add(&fake, nullptr);
    Recorder log;
    launch_number = 0x1234'00000007;
    run_waves(1, 0x80000001'00000007, [](u32 thread) { write<One>(thread); });
    log.synchronize();
    const Image image(log.path());
    using Words = std::vector<u32>;
    // The site, the lanes, the cells of each with the launch's upper bits, and the tag of a first cell.
    CHECK(image.cell(0) == Words{1, 0x7, 0x1234'0001, 3} && image.cell(6) == Words{1, 0x80000001, 0x1234'0001, 3});
    CHECK(image.cell(1)[2] == 7 && image.cell(7)[2] == 7);
    // The block, then its width and height with the index of these 32 threads.
    CHECK(image.cell(2) == Words{0, 0, 128 | 1 << 11 | 2 << 22, 2} &&
          image.cell(8) == Words{0, 0, 128 | 1 << 11 | 3 << 22, 2});
    CHECK(image.cell(3) == Words{64, 0, 0, 2} && image.cell(5) == Words{66, 0, 0, 2});
    CHECK(image.cell(9) == Words{96, 0, 0, 2} && image.cell(10) == Words{127, 0, 0, 2} && image.cell(11) == Words(4));
    CHECK_EQ(log.text(), "one 64one 65one 66one 96one 127");
    for (const gpulog::Event& event : log.all) CHECK(event.args[0] == gpulog::Value(std::uint64_t(event.thread.x)));
}

TEST(one_lane_of_a_known_site_writes_a_lone_record) {
    gpulog_unit_add(&fake, nullptr);
    Recorder log;
    for (const u32 word : {7u, 8u}) run_waves(1, 1 << 5, [=](u32 thread) { write<Two>(thread, word); });
    log.synchronize();
    const Image image(log.path());
    CHECK(image.cell(4) == std::vector<u32>{0x8005'0001, 69, 8, 3} && image.cell(7) == std::vector<u32>(4));
    CHECK(log.all.size() == 2 && log.all[1].thread.x == 69 && log.all[1].args[1] == gpulog::Value(std::uint64_t(8)));
}

TEST(each_half_of_a_whole_wave_is_packed) {
    gpulog_unit_add(&fake, nullptr);
    Recorder log;
    run_waves(1, ~0ull, [](u32 thread) { write<Two>(thread, thread + 1'000); });
    log.synchronize();
    const Image image(log.path());
    for (const u32 half : {0, 1}) {
        CHECK(image.cell(half * 25) == std::vector<u32>{1, ~0u, 1 | record::kPacked, 3});
        // Every lane's first word, then every lane's second, down the columns of 22 cells.
        for (u32 place = 0; place < 64; ++place) {
            CHECK_EQ(image.cell(half * 25 + 3 + place % 22)[place / 22],
                     64 + half * 32 + place % 32 + place / 32 * 1'000);
        }
    }
    CHECK_EQ(log.all.size(), 64);
    for (const gpulog::Event& event : log.all) {
        CHECK_EQ(event.text, std::to_string(event.thread.x) + " " + std::to_string(event.thread.x + 1'000));
    }
}

TEST(both_writers_give_the_same_cells) {
    const std::string long_text(5'000, 'x');
    const auto messages = [&](auto send) {
        send(One(), 7u);
        send(Bare());
        send(Mixed(), char(-3), ~0ull, 0.1f, "seven b", static_cast<const char*>(nullptr), &launch_number, 2.5);
        for (const u32 length : {0, 1, 4, 5, 8, 9, 4'096, 4'097})
            send(Text(), long_text.c_str() + 5'000 - length, length);
    };
    gpulog::Options options = exiting();
    options.cpu = true;
    Recorder rust(options);
    THROWN(gpulog::Error, rust.run(1, block_width, [&] {
        if (cpu_thread()->thread[0] != 101) return;
        send<Kernel>();
        messages([](auto site, auto... args) { send<decltype(site)>(args...); });
        send<Fails>(9u, +"why");
    }));

    gpulog_unit_add(&fake, nullptr);
    Recorder cpp(exiting());
    run_waves(1, 1ull << (101 - 64), [&](u32) {
        Writer<Cpu>::mark(Site<Kernel>::entry());
        messages([](auto site, auto... args) { write<decltype(site)>(args...); });
        report<Fails>(9u, "why");
    });
    CHECK_EQ(THROWN(gpulog::Error, cpp.synchronize()).kernel(), "kernel");

    Image theirs(rust.path()), ours(cpp.path());
    theirs.clear_times();
    ours.clear_times();
    CHECK_EQ(cpp.texts().size(), 11);
    CHECK(ours.sites == theirs.sites);
    CHECK(ours.marks == theirs.marks);
    CHECK(ours.slots == theirs.slots);
    CHECK(ours.ring == theirs.ring);
}

TEST(lanes_of_different_sites_and_sizes_arrive_together) {
    gpulog_unit_add(&fake, nullptr);
    // A record takes 32 cells at the most, so groups are split, and the longest strings are too large.
    Recorder log(small_ring());
    const auto text_of = [](u32 thread) { return std::string(thread == 70 ? 400 : thread % 5 * 13, 'x'); };
    run_waves(2, ~0ull, [&](u32 thread) {
        thread % 2 ? write<One>(thread) : write<Other>(thread);
        write<Text>(text_of(thread).c_str(), thread);
    });
    log.synchronize();
    std::multiset<std::string> expected;
    for (u32 index = 0; index < 128; ++index) {
        const u32 thread = 64 + index % 64;
        expected.insert((thread % 2 ? "one " : "other ") + std::to_string(thread));
        if (thread != 70) expected.insert(text_of(thread) + " " + std::to_string(thread));
    }
    CHECK(log.texts() == expected);
    CHECK(log.stats().lost == 2 && log.stats().exact);
    CHECK_HAS(log.text(Kind::lost), "too large for a record");
}

TEST(a_full_ring_loses_nothing_uncounted) {
    gpulog_unit_add(&fake, nullptr);
    for (const auto policy : {gpulog::WhenFull::wait, gpulog::WhenFull::drop, gpulog::WhenFull::overwrite}) {
        Recorder log(small_ring(policy));
        run_waves(3, 0x0000001f'00000003, [](u32) {
            for (u32 round = 0; round < 100; ++round) write<One>(round);
        });
        log.synchronize();
        CHECK_EQ(log.texts().size() + log.stats().lost, 3 * 7 * 100);
        CHECK(log.stats().lost == 0 || policy != gpulog::WhenFull::wait);
    }
}

TEST(a_wave_is_filtered_by_thread_place_and_limit) {
    gpulog_unit_add(&fake, nullptr);
    Recorder log(filtered("thread=94..100,file=suites/WAVE.cpp,limit=5"));
    run_waves(1, ~0ull, [](u32 thread) { write<One>(thread); });
    log.synchronize();
    CHECK(log.text() == "one 94one 95one 96one 97one 98" && log.stats().limited == 1);
    log.set_filter("file=wave.cpp:1");
    run_waves(1, 1, [](u32 thread) { write<One>(thread); });
    log.synchronize();
    CHECK_EQ(log.texts().size(), 5);
}

TEST(failures_fold_by_site_and_launch) {
    gpulog_unit_add(&fake, nullptr);
    Recorder log(exiting());
    run_waves(2, ~0ull, [](u32 thread) { thread % 4 ? report<Fails>(thread, "a") : report<FailsToo>(thread, "b"); });
    ++launch_number;
    run_waves(1, 1, [](u32 thread) { report<Fails>(thread, "c"); });
    const auto error = THROWN(gpulog::Error, log.synchronize());
    CHECK_EQ(error.others().size(), 2);
    CHECK(std::set{error.count(), error.others()[0].count()} == std::set<std::uint64_t>{32, 96});
    CHECK(error.threads().size() == error.count() && error.others()[1].text() == "fails 64 c");
}

TEST(loggers_of_a_device_share_a_ring) {
    gpulog_unit_add(&fake, nullptr);
    std::optional<Recorder> first(std::in_place), second(filtered("warn"));
    CHECK_EQ(first->path(), second->path());
    CHECK_HAS(THROWN(gpulog::Error, Recorder{exiting()}).what(), "it has a different on_throw");
    first.reset();
    run_waves(1, 1, [](u32 thread) { write<One>(thread); });
    second->synchronize();
    CHECK_EQ(second->text(), "one 64");
    CHECK_HAS(second->text(Kind::notice), "these settings of a later Logger are ignored: filter");
    const std::string path = second->path();
    second.reset();
    CHECK(device_link[1] == 0 && device_gate[0] == 0 && allocated.empty() && mapped.empty() &&
          access(path.c_str(), F_OK) != 0);
}

TEST(a_unit_that_loads_late_is_attached) {
    gpulog::Logger early;
    gpulog_unit first = fake;
    first.locate = [](Device, void*, void**) { return status(GPULOG_CAUSE_SYMBOL); };
    gpulog_unit_add(&first, nullptr);
    CHECK_HAS(THROWN(gpulog::Error, early.synchronize()).what(), "no GPU code was loaded when it was created");

    Recorder log;
    const auto reload = [&](bool known_at_once) {
        gpulog_unit_remove(&fake);
        device_link[1] = 0;
        symbols_known = known_at_once;
        gpulog_unit_add(&fake, nullptr);
        symbols_known = true;
        CHECK_EQ(device_link[1] != 0, known_at_once);
    };
    reload(true);
    reload(false);
    log.attach();
    log.synchronize();
    CHECK(device_link[1] != 0 && log.all.empty());
    reload(false);
    log.synchronize();
    CHECK(device_link[1] != 0);
    CHECK_HAS(log.text(Kind::notice), "call its attach()");
}

TEST(a_unit_of_another_release_is_never_called) {
    // Its functions are null, and the file that comes with it is no address.
    static const gpulog_unit stale{};
    gpulog_unit_add(&stale, reinterpret_cast<const char*>(1));
    const std::string advice = " was built with another release of gpulog: rebuild it";
    const auto check_refused = [&](const gpulog_unit* wanted) {
        const auto error = THROWN(gpulog::Error, gpulog::Logger{wanted});
        CHECK(error.kind() == gpulog::Error::Kind::bad_module);
        CHECK_HAS(error.text(), program_invocation_name + advice);
    };
    check_refused(nullptr);
    gpulog_unit_add(&fake, nullptr);
    check_refused(&stale);

    Recorder log;
    run_waves(1, 1, [](u32 thread) { write<One>(thread); });
    log.synchronize();
    log.attach();
    log.synchronize();
    CHECK_EQ(log.text(), "one 64");
    CHECK_EQ(log.of(Kind::notice).size(), 1);
    CHECK_HAS(log.text(Kind::notice), "will print nothing: " + (program_invocation_name + advice));
}

TEST(a_unit_that_left_at_exit_never_writes_to_freed_memory) {
    gpulog_unit_add(&fake, nullptr);
    {
        Recorder log;
        gpulog_unit_remove(&fake);
        device_gate[0] = 77;
        log.set_filter("debug");
    }
    CHECK(device_gate[0] == 77 && device_link[1] != 0 && allocated.size() == 1 && mapped.size() == 1);
    run_waves(1, 1, [](u32 thread) { write<One>(thread); });
}

TEST(exit_waits_for_kernels_before_the_runtime_ends) {
    const std::string output = output_of([] {
        // The kernel gets to print only if it is waited for.
        fake.wait = [](Device, void* const*) { return run_waves(1, 1, write<One, u32>), status(); };
        fake.open = [](gpulog_device*) { return atexit([] { _exit(0); }), status(); };
        gpulog_unit_add(&fake, nullptr);
        gpulog::Logger log;
        exit(1);
    });
    CHECK_HAS(output, "one 64");
}

TEST(a_reset_device_is_left_alone) {
    gpulog_unit_add(&fake, nullptr);
    {
        Recorder log;
        mapped.clear();
        device_link[1] = 77;
        CHECK_HAS(THROWN(gpulog::Error, log.synchronize()).what(), "the device was reset");
    }
    CHECK(device_link[1] == 77 && allocated.size() == 1);
}

TEST(a_refused_launch_waits_behind_a_failure) {
    gpulog_unit_add(&fake, nullptr);
    Recorder log(exiting());
    next_cause = GPULOG_CAUSE_LAUNCH;
    run_waves(1, 1, [](u32 thread) { report<Fails>(thread, "a"); });
    THROWN(gpulog::Error, log.check());
    run_waves(1, 1, [](u32 thread) { report<Fails>(thread, "b"); });
    CHECK_EQ(THROWN(gpulog::Error, log.synchronize()).text(), "fails 64 b");
    CHECK_HAS(THROWN(gpulog::Error, log.synchronize()).what(), "a launch was refused: it went wrong (fakeError)");
    log.synchronize();
}

TEST(hip_refuses_to_end_one_thread) {
    fake.vendor = GPULOG_VENDOR_AMD;
    gpulog_unit_add(&fake, nullptr);
    CHECK_HAS(THROWN(gpulog::Error, Recorder{exiting()}).what(), "can't end one thread of a wave");
    CHECK(allocated.empty());
}

TEST(a_forked_child_leaves_the_ring_alone) {
    gpulog_unit_add(&fake, nullptr);
    std::optional<Recorder> log(std::in_place);
    output_of([&] {
        CHECK_HAS(THROWN(gpulog::Error, log->synchronize()).what(), "belongs to the parent process");
        log.reset();
    });
    CHECK_EQ(access(log->path().c_str(), F_OK), 0);
}
