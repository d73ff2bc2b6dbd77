// What every suite shares: a list of tests, checks, and a Logger that keeps its events.
#pragma once

#include <gpulog/gpulog.hpp>

#include <map>
#include <set>
#include <sstream>

using Test = void (*)();
std::map<std::string, Test>& tests();

/// Ends the test as failed.
[[noreturn]] void fail(const char* file, int line, const std::string& what);

/// A file that was built beside this program, in ../lib.
std::string library_file(const std::string& name);

/// Runs `body` in a process of its own, to its `exit`. Returns what that wrote to stdout and stderr.
std::string output_of(const std::function<void()>& body);

#define TEST(name)                                                         \
    static void test_##name();                                             \
    static const auto listed_##name = tests().emplace(#name, test_##name); \
    static void test_##name()

#define CHECK(...) ((__VA_ARGS__) ? void() : fail(__FILE__, __LINE__, #__VA_ARGS__))
#define CHECK_EQ(found, ...) check_equal(__FILE__, __LINE__, found, __VA_ARGS__)
#define CHECK_HAS(text, part) check_has(__FILE__, __LINE__, text, part)
/// The exception that a statement throws, which must be of exactly this type.
#define THROWN(Type, ...) thrown<Type>(__FILE__, __LINE__, [&] { __VA_ARGS__; })

template <class T>
void check_equal(const char* file, int line, const T& found, const std::common_type_t<T>& expected) {
    if (found == expected) return;
    std::ostringstream both;
    both << "found `" << found << "`, expected `" << expected << "`";
    fail(file, line, both.str());
}

inline void check_has(const char* file, int line, const std::string& text, const std::string& part) {
    if (text.find(part) == text.npos) fail(file, line, "`" + part + "` is not in `" + text + "`");
}

template <class T>
T thrown(const char* file, int line, const std::function<void()>& statement) {
    try {
        statement();
    } catch (const T& error) {
        if (typeid(error) == typeid(T)) return error;
    }
    fail(file, line, "that type was not thrown");
}

struct Events {
    std::vector<gpulog::Event> all;

    std::vector<gpulog::Event> of(gpulog::Event::Kind kind) const {
        std::vector<gpulog::Event> found;
        for (const gpulog::Event& event : all) {
            if (event.kind == kind) found.push_back(event);
        }
        return found;
    }

    /// The texts of one kind, joined in their order.
    std::string text(gpulog::Event::Kind kind = gpulog::Event::Kind::message) const {
        std::string joined;
        for (const gpulog::Event& event : of(kind)) joined += event.text;
        return joined;
    }

    std::multiset<std::string> texts() const {
        std::multiset<std::string> found;
        for (const gpulog::Event& event : of(gpulog::Event::Kind::message)) found.insert(event.text);
        return found;
    }
};

/// Its events may be read after a flush or a synchronize.
struct Recorder : Events, gpulog::Logger {
    explicit Recorder(gpulog::Options options = {}) : gpulog::Logger(recording(std::move(options), all)) {}

private:
    static gpulog::Options recording(gpulog::Options options, std::vector<gpulog::Event>& all) {
        options.console = false;
        if (!options.sink) options.sink = [&all](const gpulog::Event& event) { all.push_back(event); };
        return options;
    }
};

inline gpulog::Options exiting() {
    gpulog::Options options;
    options.on_throw = gpulog::OnThrow::exit;
    return options;
}

inline gpulog::Options filtered(const char* filter) {
    gpulog::Options options;
    options.filter = filter;
    return options;
}
