// What the test programs share: choosing a scenario, and checking calls.

#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

using Scenarios = std::map<std::string, void (*)()>;

/// For the name `list`, it prints every scenario's name and exits.
inline auto choose(const Scenarios& scenarios, const std::string& name) {
    if (name != "list") return scenarios.at(name);
    for (const auto& scenario : scenarios) puts(scenario.first.c_str());
    exit(0);
}

/// Ends the program unless a call of CUDA's driver or runtime succeeds.
#define MUST(...) must_succeed(int(__VA_ARGS__), #__VA_ARGS__)

/// Many scenarios are meant to end in a kernel's failure, which gives status 1. Any other error gives status 2.
inline void must_succeed(int code, const char* call) {
    constexpr int kIllegalAddress = 700, kAssert = 710, kHardwareStackError = 714, kLaunchFailed = 719;
    if (code == 0) return;
    if (code == kIllegalAddress || code == kAssert || (code >= kHardwareStackError && code <= kLaunchFailed)) {
        printf("a call gave %d\n", code);
        exit(1);
    }
    fprintf(stderr, "%s gave %d\n", call, code);
    exit(2);
}
