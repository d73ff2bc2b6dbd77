// Runs the cases that tests/cpp/formats.rs writes, and prints each disagreement.
#include <gpulog/gpulog.hpp>

#include <cmath>
#include <random>

using gpulog::detail::plan_for;
enum Plain : unsigned {};

struct Verdict {
    const char* format;
    gpulog::detail::Plan (*plan)(gpulog::detail::Chars);
    bool accepted;
};

static const Verdict kVerdicts[] = {
#include "verdicts.inc"
};

static std::mt19937_64 generator;
static std::vector<std::pair<const char*, std::string>> expected;

static int count() { return int(generator() % 50) - 15; }

template <class T>
static T any() {
    const std::uint64_t bits = generator(), choice = generator() % 8;
    if constexpr (std::is_floating_point_v<T>) {
        // Not 999999.5, of which glibc's `%#g` drops zeros that C says to keep.
        const double special[] = {0.0, -0.0, 0.5, 2.5, 0.00099999999, INFINITY, -INFINITY, NAN};
        return T(choice == 0  ? special[bits % 8]
                 : choice < 4 ? gpulog::detail::bits_of<double>(bits)
                              : std::ldexp(double(std::int64_t(bits) >> bits % 64), -int(generator() % 40)));
    } else if constexpr (std::is_pointer_v<T>) {
        const char* const texts[] = {nullptr, "", "a", "100%", "a text of some length"};
        return T(const_cast<char*>(texts[bits % 5]));
    } else {
        return T(choice == 0 ? 0 : std::int64_t(bits) >> generator() % 64);
    }
}

template <class... A>
static void expect(const char* format, A... args) {
    char text[2048];
    expected.emplace_back(format, std::string(text, snprintf(text, sizeof text, format, args...)));
}

#define BOTH(format, ...)               \
    [](auto... args) {                  \
        GPULOG_PRINTF(format, args...); \
        expect(format, args...);        \
    }(__VA_ARGS__);

/// Events are UTF-8, so a byte of `%c` that is not stands as U+FFFD.
static std::string mended(const std::string& text) {
    std::string out;
    for (const char byte : text) out += byte & 0x80 ? "\xef\xbf\xbd" : std::string(1, byte);
    return out;
}

int main(int, char** args) {
    for (const auto& [format, plan, accepted] : kVerdicts) {
        const auto fault = plan(gpulog::detail::terminated(format)).fault;
        if ((fault == gpulog::detail::Fault::none) != accepted) printf("%s: fault %d\n", format, int(fault));
    }

    generator.seed(std::stoull(args[1]));
    std::vector<std::string> found;
    gpulog::Options options;
    options.console = false;
    options.sink = [&](const gpulog::Event& event) { found.push_back(event.text); };
    gpulog::Logger(options).run(1, 1, [] {
        for (int round = 0; round < 50; ++round) {
#include "prints.inc"
        }
    });
    for (std::size_t at = 0; at < found.size(); ++at) {
        const auto& [format, text] = expected.at(at);
        if (found[at] != mended(text)) printf("%s: `%s`, not `%s`\n", format, found[at].c_str(), text.c_str());
    }
    printf("%zu messages\n", found.size());
}
