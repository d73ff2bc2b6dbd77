// Whole processes on the CPU, from outside: slow pipes, signals, kills, exits, and their own use of stdout.

#include <gpulog/cpu.hpp>

#include "harness.hpp"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <regex>
#include <thread>

using namespace std::chrono_literals;
using Kind = gpulog::Event::Kind;

/// A program whose stdout and stderr are one pipe, which nobody reads until `finish`.
class Piped {
    int output_[2], ready_[2];

public:
    pid_t pid;
    int status = -1;

    /// `body` gets a function that ends the parent's `await_ready`.
    explicit Piped(const std::function<void(const std::function<void()>& ready)>& body) {
        CHECK(pipe(output_) == 0 && pipe(ready_) == 0 && setenv("GPULOG_FORMAT", "plain", 1) == 0);
        if ((pid = fork()) == 0) {
            for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) dup2(output_[1], descriptor);
            body([&] { CHECK(write(ready_[1], "", 1) == 1); });
            exit(0);
        }
        close(output_[1]);
        close(ready_[1]);
    }

    void await_ready() {
        char byte;
        CHECK(read(ready_[0], &byte, 1) == 1);
    }

    /// Whether it has ended, with nothing read.
    bool has_ended() { return waitpid(pid, &status, WNOHANG) != 0; }

    std::string finish() {
        std::string output;
        char bytes[1 << 16];
        for (ssize_t count; (count = read(output_[0], bytes, sizeof bytes)) > 0;) output.append(bytes, count);
        waitpid(pid, &status, 0);
        return output;
    }
};

TEST(a_line_that_is_left_open_is_joined_across_a_flood_of_whole_ones) {
    const std::string output = output_of([] {
        setenv("GPULOG_FORMAT", "plain", 1);
        gpulog::Logger log;
        log.run(1, 2, [] {
            if (threadIdx.x == 0) GPULOG_PRINTF("begun, ");
            __syncthreads();
            for (int line = 0; line < 30'000 && threadIdx.x == 1; ++line) GPULOG_PRINTF("%s\n", "one\ntwo");
            __syncthreads();
            for (int line = 0; line < 30'000 && threadIdx.x == 0; ++line) GPULOG_PRINTF("ended\n");
        });
    });
    std::string expected;
    for (int line = 0; line < 60'000; ++line) {
        expected += line < 30'000 ? "one\ntwo\n" : line == 30'000 ? "begun, ended\n" : "ended\n";
    }
    CHECK(output == expected);
}

static void print_lines(gpulog::Logger& log, int count) {
    log.run(1, 1, [=] {
        for (int line = 0; line < count; ++line) GPULOG_PRINTF("line %d\n", line);
    });
}

static std::string lines(int count) {
    std::string text;
    for (int line = 0; line < count; ++line) text += "line " + std::to_string(line) + "\n";
    return text;
}

static std::uint64_t occurrences(const std::string& text, const std::string& part) {
    std::uint64_t count = 0;
    for (auto at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
    return count;
}

static gpulog::Options ring_of(std::uint64_t bytes, gpulog::WhenFull policy = gpulog::WhenFull::wait) {
    gpulog::Options options;
    options.capacity = bytes;
    options.when_full = policy;
    return options;
}

/// The one ring file that a test's program has left.
static gpulog_postmortem* open_ring() {
    const std::filesystem::directory_iterator files(getenv("GPULOG_DIR"));
    gpulog_postmortem* found = nullptr;
    CHECK(files != end(files) && !gpulog_postmortem_open(files->path().c_str(), &found));
    return found;
}

/// A path beside the ring files.
static std::string scratch(const std::string& name) { return getenv("GPULOG_DIR") + ("/" + name); }

static void fail_an_assertion(gpulog::Logger& log) {
    try {
        log.run(1, 1, [] { GPULOG_ASSERT(threadIdx.x == 1); });
    } catch (const gpulog::Error&) {
        return;
    }
    CHECK(false);
}

static void limit_file_size(rlim_t bytes) {
    const rlimit limit{bytes, bytes};
    CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
}

TEST(closed_standard_descriptors_stay_closed_and_the_files_stay_whole) {
    Piped program([](auto) {
        setenv("GPULOG_RECORD", scratch("all.rec").c_str(), 1);
        for (int descriptor = 0; descriptor <= 2; ++descriptor) close(descriptor);
        gpulog::Logger log;
        print_lines(log, 1'000);
        fail_an_assertion(log);
        for (int descriptor = 0; descriptor <= 2; ++descriptor) CHECK(fcntl(descriptor, F_GETFD) == -1);
    });
    CHECK(program.finish().empty() && program.status == 0);
    int files = 0;
    for (const auto& file : std::filesystem::directory_iterator(getenv("GPULOG_DIR"))) {
        gpulog_postmortem* log = nullptr;
        CHECK(!gpulog_postmortem_open(file.path().c_str(), &log) && log->messages == 1'000);
        ++files;
    }
    CHECK_EQ(files, 2);
}

/// Does what a daemon does, at its worst: every descriptor of gpulog's now leads to the file `mine`.
static std::vector<int> take_over_descriptors() {
    std::vector<int> taken;
    for (int descriptor = 3; descriptor < 1'024; ++descriptor)
        if (close(descriptor) == 0) taken.push_back(descriptor);
    const int mine = open(scratch("mine").c_str(), O_RDWR | O_CREAT, 0600);
    CHECK(write(mine, "my data\n", 8) == 8);
    for (const int descriptor : taken) CHECK(dup2(mine, descriptor) == descriptor);
    return taken;
}

static void check_untouched(const std::vector<int>& descriptors) {
    for (const int descriptor : descriptors) CHECK(fcntl(descriptor, F_GETFD) != -1);
    CHECK(flock(open(scratch("mine").c_str(), O_RDONLY), LOCK_EX | LOCK_NB) == 0);
    std::stringstream contents;
    contents << std::ifstream(scratch("mine")).rdbuf();
    CHECK_EQ(contents.str(), "my data\n");
}

TEST(a_program_that_reuses_gpulogs_descriptors_keeps_its_file_and_its_recording) {
    const auto run = [](bool removes_recording) {
        Piped program([=](auto) {
            setenv("GPULOG_RECORD", scratch("all.rec").c_str(), 1);
            auto log = std::make_unique<gpulog::Logger>();
            print_lines(*log, 10);
            const std::vector<int> taken = take_over_descriptors();
            if (removes_recording) remove(scratch("all.rec").c_str());
            print_lines(*log, 1'000);
            // So that the ring file is kept, and shrunk.
            fail_an_assertion(*log);
            log.reset();
            check_untouched(taken);
        });
        const std::string output = program.finish();
        CHECK_EQ(program.status, 0);
        return output;
    };
    CHECK_HAS(run(true), "lost 1,000 messages");
    CHECK_EQ(occurrences(run(false), "lost"), 0);
    gpulog_postmortem* recording = nullptr;
    CHECK(!gpulog_postmortem_open(scratch("all.rec").c_str(), &recording) && recording->messages == 1'010);
}

TEST(a_limit_on_file_sizes_gives_notices_and_no_signal) {
    for (const rlim_t limit : {0, 64 << 10}) {
        Piped program([=](auto) {
            setenv("GPULOG_RECORD", scratch("%p.rec").c_str(), 1);
            setenv("GPULOG_SAVE", scratch("saved").c_str(), 1);
            limit_file_size(limit);
            gpulog::Logger log;
            print_lines(log, 10'000);
            fail_an_assertion(log);
        });
        const std::string output = program.finish();
        CHECK(program.status == 0 && occurrences(output, "line 9999\n") != 0);
        for (const char* notice : {"no ring file", "the log was not saved", ".rec: File too large"})
            CHECK_HAS(output, notice);
    }
}

TEST(a_program_waits_for_its_reader_at_its_end) {
    // Nearly all of the ring, so that its space is freed before the reader comes. One ends by `exit`.
    const auto program = [](bool drops) {
        return Piped([=](auto ready) {
            gpulog::Logger log(ring_of(2 << 20));
            print_lines(log, 32'000);
            ready();
            if (!drops) exit(0);
        });
    };
    Piped programs[] = {program(true), program(false)};
    for (Piped& each : programs) each.await_ready();
    // Longer than any other output is waited for.
    std::this_thread::sleep_for(7s);
    for (Piped& each : programs) CHECK(!each.has_ended() && each.finish() == lines(32'000) && each.status == 0);
}

TEST(a_signal_ends_that_wait_and_the_file_has_the_rest) {
    Piped program([](auto ready) {
        struct sigaction action {};
        action.sa_handler = [](int) {};
        action.sa_flags = SA_RESTART;
        for (const int signal : {SIGINT, SIGCHLD}) sigaction(signal, &action, nullptr);
        gpulog::Logger log;
        print_lines(log, 20'000);
        ready();
    });
    program.await_ready();
    for (int round = 0; round < 100; ++round) kill(program.pid, SIGCHLD), std::this_thread::sleep_for(20ms);
    CHECK(!program.has_ended());
    while (!program.has_ended()) kill(program.pid, SIGINT), std::this_thread::sleep_for(20ms);
    const gpulog_postmortem* ring = open_ring();
    CHECK(program.status == 0 && ring->messages == 20'000);
    CHECK_HAS(ring->verdict, "the program may not have written out");
}

static long peak_memory_mib() {
    rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss >> 10;
}

TEST(a_reader_that_comes_late_gets_every_line_and_memory_stays_bounded) {
    // In memory these would take 110 MiB.
    Piped program([](auto ready) {
        gpulog::Logger log(ring_of(1 << 20));
        print_lines(log, 1'200'000);
        CHECK(peak_memory_mib() < 100 && log.stats().lost == 0);
        ready();
    });
    program.await_ready();
    CHECK(program.finish() == lines(1'200'000) && program.status == 0);
}

/// The sum of the losses that the console has reported as its own.
static std::uint64_t missed(const std::string& output) {
    const std::regex loss("gpulog: lost ([0-9,]+) messages?: this output did not keep up");
    std::uint64_t sum = 0;
    std::istringstream all(output);
    for (std::string line; std::getline(all, line);) {
        std::smatch found;
        if (line[0] == 'g' && std::regex_match(line, found, loss))
            sum += std::stoul(std::regex_replace(found[1].str(), std::regex(","), ""));
    }
    return sum;
}

TEST(what_a_full_disk_loses_is_reported_once_and_exactly) {
    Piped program([](auto ready) {
        limit_file_size(6 << 20);
        gpulog::Logger log(ring_of(1 << 20));
        print_lines(log, 700'000);
        ready();
    });
    program.await_ready();
    const std::string output = program.finish();
    CHECK(program.status == 0 && missed(output) != 0);
    CHECK_EQ(occurrences(output, "line ") + missed(output), 700'000);
    CHECK_EQ(occurrences(output, "its temporary file can't grow"), 1);
    CHECK_HAS(output.substr(output.find("gpulog: ")), "File too large");
}

TEST(a_program_that_closes_the_temporary_file_is_told_what_that_held) {
    Piped program([](auto ready) {
        auto log = std::make_unique<gpulog::Logger>(ring_of(1 << 20));
        print_lines(*log, 500'000);
        ready();
        const std::vector<int> taken = take_over_descriptors();
        CHECK(close(creat(scratch("taken").c_str(), 0600)) == 0);
        log.reset();
        check_untouched(taken);
    });
    program.await_ready();
    while (!std::filesystem::exists(scratch("taken"))) std::this_thread::sleep_for(10ms);
    const std::string output = program.finish();
    CHECK(program.status == 0 && missed(output) != 0);
    CHECK_EQ(occurrences(output, "line ") + missed(output), 500'000);
    CHECK_EQ(occurrences(output, "the program closed the file's descriptor"), 1);
}

TEST(what_was_on_disk_counts_as_lost_after_a_kill) {
    Piped program([](auto) {
        gpulog::Logger log(ring_of(1 << 20));
        print_lines(log, 500'000);
        raise(SIGKILL);
    });
    while (!program.has_ended()) std::this_thread::sleep_for(10ms);
    const gpulog_postmortem* ring = open_ring();
    std::cmatch found;
    CHECK(std::regex_search(ring->verdict, found, std::regex("may not have written out ([0-9]+),([0-9]+)")));
    const std::uint64_t unwritten_in_ring = std::stoul(found[1].str() + found[2].str());
    CHECK_EQ(occurrences(program.finish(), "\n") + ring->lost + unwritten_in_ring, 500'000);
}

/// Runs `body` with a stdout that has no reader, and `action` for SIGPIPE. Returns the status and stderr.
static std::pair<int, std::string> into_a_closed_pipe(void (*action)(int), void (*body)(gpulog::Logger&)) {
    Piped program([=](auto) {
        int ends[2];
        CHECK(pipe(ends) == 0 && dup2(ends[1], STDOUT_FILENO) != -1 && close(ends[0]) == 0);
        signal(SIGPIPE, action);
        gpulog::Logger log;
        body(log);
    });
    const std::string errors = program.finish();
    return {program.status, errors};
}

static void print_for_ever(gpulog::Logger& log) {
    for (;;) print_lines(log, 1);
}

TEST(sigpipe_ends_a_program_in_silence_and_leaves_no_file) {
    const auto never_waits = [](gpulog::Logger& log) {
        log.run(1, 1, [] {
            for (;;) GPULOG_PRINTF("line\n"), std::this_thread::sleep_for(1ms);
        });
    };
    for (const auto body : {print_for_ever, +never_waits}) {
        CHECK(into_a_closed_pipe(SIG_DFL, body) == std::pair(SIGPIPE, std::string()));
        CHECK(std::filesystem::is_empty(getenv("GPULOG_DIR")));
    }
}

TEST(sigpipe_may_be_handled_ignored_or_blocked) {
    CHECK_EQ(into_a_closed_pipe([](int) { exit(4); }, print_for_ever).first, 4 << 8);
    const auto with_the_signal_blocked = [](gpulog::Logger& log) {
        sigset_t set;
        sigemptyset(&set), sigaddset(&set, SIGPIPE), pthread_sigmask(SIG_BLOCK, &set, nullptr);
        print_lines(log, 10);
    };
    for (const auto& [status, errors] : {into_a_closed_pipe(SIG_IGN, [](gpulog::Logger& log) { print_lines(log, 10); }),
                                         into_a_closed_pipe(SIG_DFL, with_the_signal_blocked)}) {
        CHECK_EQ(status, 0);
        CHECK_HAS(errors, "lost 10 messages");
    }
}

TEST(workers_of_one_slurm_task_are_told_apart) {
    const auto worker = [](const char* task, const char* local_rank) {
        return output_of([=] {
            for (const char* name : {"RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "SLURM_LOCALID"}) unsetenv(name);
            setenv("SLURM_PROCID", task, 1), setenv("LOCAL_RANK", local_rank, 1);
            setenv("GPULOG_FORMAT", "full", 1), setenv("GPULOG_RECORD", scratch("%r.rec").c_str(), 1);
            gpulog::Logger log;
            print_lines(log, 1);
        });
    };
    CHECK_HAS(worker("0", "0"), "[rank 0 ");
    CHECK_HAS(worker("0", "1"), "[rank 1 ");
    // Nothing says how many workers task 0 has, so these go by their process IDs.
    for (const char* local_rank : {"0", "1"}) CHECK_EQ(occurrences(worker("1", local_rank), "rank"), 0);
    for (const char* name : {"0.rec", "1.rec", "1-0.rec", "1-1.rec"}) CHECK(std::filesystem::exists(scratch(name)));
}

TEST(what_was_read_and_never_written_counts_as_lost_after_a_kill) {
    Piped program([](auto) {
        gpulog::Logger log(ring_of(1 << 20, gpulog::WhenFull::overwrite));
        log.run(1, 1, [&] {
            for (unsigned line = 0; line < 50'000; ++line) {
                GPULOG_PRINTF("line %d\n", line);
                while (line % 1'000 == 999 && log.stats().delivered <= line) std::this_thread::yield();
            }
            raise(SIGKILL);
        });
    });
    while (!program.has_ended()) std::this_thread::sleep_for(10ms);
    const gpulog_postmortem* ring = open_ring();
    CHECK(ring->state == GPULOG_STATE_KILLED && ring->messages == 16'384);
    CHECK_EQ(occurrences(program.finish(), "\n") + ring->lost + ring->messages, 50'000);
}

TEST(a_line_with_no_newline_is_counted_after_a_kill) {
    const auto lost_after = [](unsigned others) {
        Piped program([=](auto) {
            gpulog::Logger log(ring_of(64 << 10));
            log.run(2, 1, [&] {
                if (blockIdx.x == 0) GPULOG_PRINTF("unfinished");
                while (blockIdx.x == 1 && log.stats().delivered == 0) std::this_thread::yield();
                for (unsigned line = 0; blockIdx.x == 1 && line < others; ++line) GPULOG_PRINTF("line %d\n", line);
                while (blockIdx.x == 1 && log.stats().delivered <= others) std::this_thread::yield();
                if (blockIdx.x == 0) return;
                // Lines that the console has yet to write would count as lost too.
                const int all = lines(others).size();
                for (int piped = 0; piped < all; std::this_thread::sleep_for(10ms))
                    CHECK(ioctl(STDOUT_FILENO, FIONREAD, &piped) == 0);
                log.stats();
                raise(SIGKILL);
            });
        });
        while (!program.has_ended()) std::this_thread::sleep_for(10ms);
        CHECK_EQ(occurrences(program.finish(), "unfinished"), 0);
        gpulog_postmortem* ring = open_ring();
        for (const auto& file : std::filesystem::directory_iterator(getenv("GPULOG_DIR"))) remove(file);
        return ring;
    };
    const gpulog_postmortem *kept = lost_after(10), *overwritten = lost_after(2'500);
    CHECK(kept->messages == 11 && kept->lost == 0 && overwritten->lost == 1);
    CHECK_HAS(kept->verdict, "may not have written out 11");
}

TEST(a_stopped_process_loses_nothing) {
    Piped program([](auto ready) {
        std::uint64_t got = 0;
        gpulog::Options options = ring_of(64 << 10);
        options.console = false;
        options.sink = [&](const gpulog::Event& event) {
            CHECK(event.kind == Kind::message);
            // By now the ring is full, and the kernel waits for this sink.
            if (++got % 5'000 == 0)
                std::this_thread::sleep_for(100ms), ready(), raise(SIGSTOP), std::this_thread::sleep_for(100ms);
        };
        gpulog::Logger log(options);
        print_lines(log, 9'000);
        CHECK_EQ(got, 9'000);
    });
    program.await_ready();
    CHECK(waitpid(program.pid, &program.status, WUNTRACED) == program.pid && WIFSTOPPED(program.status));
    // Longer than both the drain and the writers wait.
    std::this_thread::sleep_for(2'500ms);
    kill(program.pid, SIGCONT);
    CHECK_EQ(program.finish(), "");
    CHECK_EQ(program.status, 0);
}

TEST(an_exit_leaves_the_ring_file_only_after_a_failure) {
    for (const bool fails : {false, true}) {
        output_of([=] {
            gpulog::Logger log;
            fails ? fail_an_assertion(log) : print_lines(log, 1);
            exit(0);
        });
        CHECK_EQ(std::filesystem::is_empty(getenv("GPULOG_DIR")), !fails);
    }
}

TEST(a_launch_in_a_static_destructor_arrives) {
    struct Solver {
        std::unique_ptr<gpulog::Logger> log;
        ~Solver() {
            log->run(1, 1, [] { GPULOG_PRINTF("last check\n"); });
        }
    };
    Piped program([](auto) {
        static Solver solver;
        solver.log = std::make_unique<gpulog::Logger>();
        print_lines(*solver.log, 1);
    });
    CHECK_EQ(program.finish(), "line 0\nlast check\n");
    CHECK(std::filesystem::is_empty(getenv("GPULOG_DIR")));
}

TEST(kernel_lines_keep_their_place_among_the_hosts) {
    std::string expected;
    for (int step = 0; step < 1'000; ++step) expected += "step " + std::to_string(step) + " on the host\n" + lines(1);
    Piped program([](auto) {
        gpulog::Logger log;
        for (int step = 0; step < 1'000; ++step) printf("step %d on the host\n", step), print_lines(log, 1);
    });
    CHECK(program.finish() == expected);
}

TEST(lines_stay_whole_beside_a_host_that_prints_in_pieces) {
    Piped program([](auto) {
        gpulog::Logger log;
        std::thread kernel([&] { print_lines(log, 20'000); });
        for (int step = 0; step < 20'000; ++step)
            flockfile(stdout), printf("host "), printf("%d\n", step), funlockfile(stdout);
        kernel.join();
    });
    std::istringstream output(program.finish());
    int next[2] = {};
    for (std::string line; std::getline(output, line);) {
        const bool of_host = line[0] == 'h';
        CHECK_EQ(line, (of_host ? "host " : "line ") + std::to_string(next[of_host]++));
    }
    CHECK(next[0] == 20'000 && next[1] == 20'000);
}

TEST(a_program_that_keeps_stdouts_lock_holds_nothing_up) {
    Piped program([](auto) {
        printf("host\n");
        gpulog::Logger log(ring_of(64 << 10));
        flockfile(stdout);
        print_lines(log, 50'000);
        funlockfile(stdout);
    });
    CHECK(program.finish() == lines(50'000) + "host\n");
}

TEST(printfs_newlines_tabs_characters_and_colours_act_as_its_own) {
    const std::string output = output_of([] {
        gpulog::Logger().run(1, 1, [] {
            for (int i = 0; i < 4; ++i) GPULOG_PRINTF("%d%c", i, i % 2 ? '\n' : ' ');
            GPULOG_PRINTF("%s", "a\tb\nc\n");
            GPULOG_PRINTF("%c%c ", 0xc3, 0xa9);
            for (const char byte : {'\xc3', '\xa9', '\xc2', '\x9b', '\xff', '\n'}) GPULOG_PRINTF("%c", byte);
            GPULOG_PRINTF("\033[%dmred\033[0m \033[2J %s\r\n", 31, "\033[31m");
        });
    });
    std::string expected;
    for (const char* line :
         {"0 1", "2 3", "a\tb", "c", "é é\\u{9b}\\xff", "\033[31mred\033[0m \\u{1b}[2J \\u{1b}[31m\\r"}) {
        expected += "[block 0,0,0 thread 0,0,0] " + std::string(line) + "\n";
    }
    CHECK_EQ(output, expected);
}

TEST(a_file_filter_takes_what_people_type_and_says_if_nothing_matched) {
    const auto through = [](const std::string& filter) {
        return output_of([&] {
            setenv("GPULOG_FORMAT", "plain", 1);
            gpulog::Logger(filtered(filter.c_str())).run(1, 1, [] { GPULOG_PRINTF("here\n"); });
        });
    };
    const std::string line = std::to_string(__LINE__ - 3);
    CHECK_EQ(through("file=process.cpp:" + line + ":12"), "here\n");
    CHECK_EQ(through("file=\"process.cpp\""), "here\n");
    CHECK_EQ(through("file='process.cpp':" + line), "here\n");
    CHECK_EQ(through("block=7"), "gpulog: no message matched the filter block=7\n");
    CHECK_HAS(through("file=*.cpp"), "no message matched the filter file=*.cpp; file= takes the end of a path");
    CHECK_EQ(through("warn"), "");
}
