// The writer of `gpulog run` on the CPU, into the real ring and drain.

#include "threads.hpp"

#include <pthread.h>

#include <random>

// clang-format off
#include "../../../capture/writer/hash.hpp"
#include "../../../capture/writer/string.hpp"
#include "../../../capture/writer/scanner.hpp"
#include "../../../capture/writer/catalogue.hpp"
#include "../../../capture/writer/promoted.hpp"
#include "../../../capture/writer/hold.hpp"
#include "../../../capture/writer/captured.hpp"
// clang-format on

using Kind = gpulog::Event::Kind;

namespace {

alignas(128) u8 catalogue_bytes[capture::kCatalogueBytes];

struct Guest : Cpu {
    static constexpr u32 kTicksToWait = 0;

    static u64 catalogue() { return reinterpret_cast<u64>(catalogue_bytes); }
    static u64 shortcut() { return control() != 0 && self.block % 2 == 0 ? catalogue() : 0; }
    static u64 gate() { return device_gate[0]; }
    static void trap() {}
    static void end_thread() { pthread_exit(nullptr); }
};

using Calls = Captured<Guest>;

/// As the trampolines chain the two.
int vprint(const char* format, const u32* arguments) {
    int result = Calls::print_short(format, arguments);
    in_branch(result == Calls::kPassOn, [&] { result = Calls::print(format, arguments); });
    return result;
}

/// What a compiler makes of the arguments of a `printf`.
struct Arguments {
    std::vector<u32> words;

    template <class T>
    Arguments& add(T value) {
        words.resize((words.size() + sizeof value / 4 - 1) / (sizeof value / 4) * (sizeof value / 4) +
                     sizeof value / 4);
        memcpy(&words[words.size() - sizeof value / 4], &value, sizeof value);
        return *this;
    }
};

/// With room behind it, and `offset` bytes past a word's start, as a format may lie on a GPU.
int print(const std::string& format, const Arguments& arguments = {}, u32 offset = 0) {
    const std::string padded = std::string(16 + offset, '?') + format + std::string(1, 0) + "????????";
    return vprint(&padded[16 + offset], arguments.words.empty() ? nullptr : arguments.words.data());
}

void in_one_lane(const std::function<void()>& body) {
    run_waves(1, 1, [&](u32) { body(); });
}

struct Attached : Recorder {
    explicit Attached(gpulog::Options options = {}) : Recorder((gpulog_unit_add(&fake, nullptr), options)) {}
};

/// A format, its arguments, and what the C library makes of them.
struct Random {
    std::string format, text;
    Arguments arguments;
    int count = 0;

    explicit Random(std::mt19937_64& random) {
        const auto pick = [&](std::initializer_list<const char*> choices) {
            return choices.begin()[random() % choices.size()];
        };
        for (u32 left = random() % 14; left != 0; --left) {
            const std::string literal = pick({"", "x", " and a longer text ", "\n", "%%", "%,", "%y"});
            format += literal, text += literal == "%%" ? "%" : literal;
            std::string spec = std::string("%") + pick({"", "", "-", "+", " ", "#", "0", "-+0"});
            const std::string width = pick({"", "", "7", "12", "*"}), precision = pick({"", "", ".", ".3"});
            const int star = int(random() % 21) - 10;
            const auto add = [&](const char* letters, auto value) {
                char shown[400];
                spec += width + precision + letters;
                if (width == "*") {
                    arguments.add(star), ++count;
                    snprintf(shown, sizeof shown, spec.c_str(), star, value);
                } else {
                    snprintf(shown, sizeof shown, spec.c_str(), value);
                }
                arguments.add(value), ++count, format += spec, text += shown;
            };
            switch (random() % 6) {
                case 0: add(pick({"d", "i", "u", "x", "X", "o", "hd", "hu"}), int(random())); break;
                case 1: add(pick({"ld", "lld", "lu", "llx"}), random()); break;
                case 2: add(pick({"f", "e", "g", "a", "F", "E", "G", "A", "lf"}), int(random()) / 1024.0); break;
                case 3: add("s", pick({"", "abc", "a %d in a longer string"})); break;
                case 4: add("p", reinterpret_cast<void*>(random())); break;
                default: add("c", int('a' + random() % 26));
            }
        }
    }
};

}  // namespace

/// There are more of them than the catalogue holds, so the later ones travel with their messages.
TEST(random_formats_give_the_c_librarys_text) {
    Attached log;
    std::mt19937_64 random(1);
    std::vector<Random> calls;
    while (calls.size() < 5000) {
        if (const Random call(random); !call.format.empty() && (calls.size() < 2000 || call.count < 4))
            calls.push_back(call);
    }
    for (const Random& call : std::vector(calls)) calls.push_back(call);
    in_one_lane([&] {
        for (const Random& call : calls)
            CHECK_EQ(print(call.format, call.arguments, call.format.size() % 8), call.count);
    });
    log.synchronize();
    CHECK_EQ(log.all.size(), calls.size());
    for (std::size_t index = 0; index < calls.size(); ++index) {
        CHECK_EQ(log.all[index].text, calls[index].text);
        CHECK_EQ(log.all[index].args.size(), calls[index].count);
    }
    CHECK(Threads::load(Guest::catalogue() + capture::kOthers + capture::kTableTaken) != 0);
}

TEST(one_address_may_hold_any_number_of_formats) {
    Attached log;
    std::multiset<std::string> expected;
    for (u32 number = 0; number < 4 * 4000; ++number) expected.insert(std::to_string(number) + " has 7");
    run_waves(4, 1, [](u32) {
        alignas(8) char format[24];
        for (u32 round = 0, seven = 7; round < 4000; ++round) {
            snprintf(format, sizeof format, "%u has %%d", round * 4 + self.block);
            CHECK_EQ(vprint(format, &seven), 1);
        }
    });
    log.synchronize();
    CHECK(log.texts() == expected);
}

TEST(the_lanes_of_a_warp_share_a_site) {
    Attached log(filtered("limit=40"));
    alignas(8) static const char format[16] = "%u %s";
    run_waves(2, 0xffffffff,
              [](u32 thread) { vprint(format, Arguments().add(thread).add("x" + thread % 2).words.data()); });
    log.synchronize();
    CHECK_EQ(log.of(Kind::message).size(), 40);
    CHECK_EQ(log.stats().limited, 24);
}

TEST(whole_warps_send_short_messages_round_a_small_ring) {
    gpulog::Options options;
    options.capacity = 8192;
    Attached log(options);
    alignas(8) static const char format[16] = "%u %.1f";
    std::multiset<std::string> expected;
    for (u32 number = 0; number < 64 * 20; ++number) {
        expected.insert(std::to_string(64 + number % 64) + " " + std::to_string(number / 64) + ".5");
    }
    run_waves(1, ~0ull, [](u32 thread) {
        for (u32 round = 0; round < 20; ++round)
            vprint(format, Arguments().add(thread).add(round + 0.5).words.data());
    });
    log.synchronize();
    CHECK(log.texts() == expected);
    for (const gpulog::Event& event : log.all) CHECK(event.args[0] == gpulog::Value(std::uint64_t(event.thread.x)));
}

TEST(one_half_of_a_wave_may_be_done_while_the_other_takes_the_long_way) {
    Attached log;
    alignas(8) static const char known[16] = "known", unknown[16] = "unknown";
    in_one_lane([] { vprint(known, nullptr); });
    run_waves(1, ~0ull, [](u32 thread) { vprint(thread % 64 < 32 ? known : unknown, nullptr); });
    log.synchronize();
    CHECK_EQ(log.texts().count("known"), 1 + 32);
    CHECK_EQ(log.texts().count("unknown"), 32);
}

TEST(a_known_format_takes_its_space_from_the_grant) {
    Attached log;
    alignas(8) static const char format[16] = "%u";
    for (u32 round = 0; round < 2; ++round) run_waves(1, ~0u, [](u32 thread) { vprint(format, &thread); });
    log.synchronize();
    CHECK_EQ(log.all.size(), 64);
    // With no grant, each record would have taken a second atomic, on the head.
    const u64 admitted = Threads::load(Threads::control() + ctl::kAdmitted);
    CHECK((admitted & grant::kOpen) != 0 && u32(admitted) == 2 * (record::kHeaderCells + record::kLanes));
    CHECK_EQ(Threads::load(Threads::control() + ctl::kHead), 0);
}

TEST(what_is_no_conversion_stands_for_itself) {
    Attached log;
    Arguments many;
    std::string format, text;
    for (int number = 0; number < 34; ++number) {
        many.add(number), format += "%d ", text += number < 32 ? std::to_string(number) + " " : "%d ";
    }
    in_one_lane([&] {
        CHECK_EQ(print(""), 0);
        CHECK_EQ(print("100%"), 0);
        CHECK_EQ(print("|%d %zu %.*f %hhd %5|", many), 1);
        CHECK_EQ(print(format + "%%", many), 32);
    });
    log.synchronize();
    CHECK_EQ(log.text(), "100%|0 %zu %.*f %hhd %5|" + text + "%");
    CHECK_EQ(log.all.size(), 3);
}

TEST(what_only_the_vendor_can_print_is_passed_on_with_one_notice) {
    const Arguments numbers = Arguments().add(70000).add(1).add(2).add(3);
    const std::string longest(4096, 'x'), longer = longest + "x";
    in_one_lane([&] { CHECK_EQ(print("with no Logger"), Calls::kPassOn); });
    Attached log;
    in_one_lane([&] {
        for (const char* format :
             {"%zu %d", "%.*f %d", "100% %d", "%lc", "%ls", "%llf", "%70000d", "%.70000f", "%*d"}) {
            CHECK_EQ(print(format, numbers), Calls::kPassOn);
        }
        CHECK_EQ(print("%d"), Calls::kPassOn);
        CHECK_EQ(print(std::string(60000, 'x')), Calls::kPassOn);
        CHECK_EQ(print("%s", Arguments().add(longer.c_str())), Calls::kPassOn);
        CHECK_EQ(print("%s", Arguments().add(longest.c_str())), 1);
    });
    log.synchronize();
    CHECK_EQ(log.text(), longest);
    CHECK_EQ(log.of(Kind::notice).size(), 1);
    CHECK_HAS(log.text(Kind::notice), "left to the vendor's");
}

TEST(the_filters_text_is_sought_in_the_format) {
    Attached log;
    catalogue_bytes[capture::kTextLength] = 3;
    memcpy(&catalogue_bytes[capture::kText], "aab", 3);
    in_one_lane([] {
        for (const char* format : {"aab %d;", "xaAaB%d;", "%d aa", "ab %d"})
            CHECK_EQ(print(format, Arguments().add(1)), 1);
        CHECK_EQ(print("%s", Arguments().add("aab")), 1);
    });
    log.synchronize();
    CHECK_EQ(log.text(), "aab 1;xaAaB1;");
}

/// Whatever `on_throw` says.
TEST(assertions_fold_and_one_thread_of_a_warp_goes_on) {
    Attached log(exiting());
    std::atomic<u32> went_on{0};
    const std::string function(5000, 'f');
    alignas(8) static const char condition[16] = "i % 2 == 0", file[8] = "k.cu";
    run_waves(3, 0xf0, [&](u32) { Calls::fail(condition, file, 12, function.c_str()), ++went_on; });
    const gpulog::Error error = THROWN(gpulog::Error, log.synchronize());
    CHECK_EQ(went_on.load(), 3);
    for (const char* part :
         {"failed an assertion in 12 threads", "\n  i % 2 == 0\n", "at k.cu:12", "in function `fff"}) {
        CHECK_HAS(error.what(), part);
    }
}

namespace {

/// The host's side of hold.hpp.
struct Mailbox {
    alignas(128) u8 bytes[capture::kMailBuffer + 256] = {};

    explicit Mailbox(bool may_exit) {
        Threads::store_word(Guest::catalogue() + capture::kAssertionsExit, may_exit);
        Threads::store(Guest::catalogue() + capture::kMailbox, at(0));
    }
    u64 at(u64 offset) const { return reinterpret_cast<u64>(bytes) + offset; }
    bool is_asked() const { return Threads::load(at(capture::kMailAsked)) > Threads::load(at(capture::kMailAnswered)); }

    void copy(u64 from, u64 to, u64 size) {
        Threads::store(at(capture::kMailCopyFrom), from), Threads::store(at(capture::kMailCopyTo), to);
        Threads::store(at(capture::kMailCopyBytes), size);
        while (Threads::load(at(capture::kMailCopyBytes)) != 0) std::this_thread::yield();
    }

    /// Has 3 warps of 3 lanes fail, gives each question to `answer`, and returns how many threads have gone on.
    u32 serve(const char* condition, const std::function<u64(u64 asked)>& answer) {
        std::atomic<u32> went_on{0};
        std::atomic<bool> has_ended{false};
        std::thread kernel([&] {
            alignas(8) static const char file[8] = "k.cu";
            run_waves(3, 0x94, [&](u32) { Calls::fail(condition, file, 12, file), ++went_on; });
            has_ended = true;
        });
        while (!has_ended) {
            if (is_asked()) Threads::store(at(capture::kMailAnswered), answer(Threads::load(at(capture::kMailAsked))));
            std::this_thread::yield();
        }
        kernel.join();
        return went_on;
    }
};

}  // namespace

TEST(held_threads_copy_exactly_what_the_host_asks_for_and_then_trap) {
    Attached log(exiting());
    Mailbox mailbox(false);
    alignas(16) u8 memory[128];
    for (u32 at = 0; at < sizeof memory; ++at) memory[at] = u8(at + 1);
    const u32 went_on = mailbox.serve("0", [&](u64) {
        for (const auto& [from, size] : {std::pair{0, 1}, {3, 13}, {16, 16}, {16, 17}, {5, 32}, {16, 112}}) {
            u8* const buffer = mailbox.bytes + capture::kMailBuffer;
            memset(buffer, 0, 256);
            mailbox.copy(reinterpret_cast<u64>(memory + from), mailbox.at(capture::kMailBuffer), size);
            for (int at = 0; at < 256; ++at) CHECK_EQ(int(buffer[at]), at < size ? memory[from + at] : 0);
        }
        return capture::kAnswerTrap;
    });
    CHECK_EQ(went_on, 3);
    CHECK_HAS(THROWN(gpulog::Error, log.synchronize()).what(), "failed an assertion in 9 threads");
}

TEST(threads_that_the_host_lets_go_exit_and_bring_their_own_text) {
    Attached log(exiting());
    Mailbox mailbox(true);
    for (u32 round = 0; round < capture::kMaxAssertionTexts + 2; ++round, ++launch_number) {
        const std::string text = "round " + std::to_string(round);
        CHECK_EQ(mailbox.serve(text.c_str(), [](u64 asked) { return asked; }), 0);
        const std::string report = THROWN(gpulog::Error, log.synchronize()).what();
        CHECK_HAS(report, "failed an assertion in 9 threads\n  " + text + "\n  at k.cu:12");
    }
}

TEST(texts_that_are_built_at_run_time_make_one_report) {
    Attached log(exiting());
    run_waves(4, 0xffffff, [&](u32 thread) {
        alignas(8) char text[32], empty[8] = "";
        snprintf(text, sizeof text, "index %u", thread);
        Calls::fail(text, empty, 0, empty);
    });
    const gpulog::Error error = THROWN(gpulog::Error, log.synchronize());
    const std::string report = error.what();
    CHECK_HAS(report, "failed an assertion in 96 threads");
    CHECK_HAS(report, "\n  or: index ");
    CHECK_HAS(report, "\n  or still other texts");
    CHECK_EQ(report.find("failed an assertion"), report.rfind("failed an assertion"));
}
