// Choosing what a test program does.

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
