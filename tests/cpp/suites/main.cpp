// A suite's program: `list` names its tests, and `run NAME` runs one, with its ring files in a folder of their own.
// It is compiled by the host's compiler, whatever compiles the tests.

#include "harness.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

namespace fs = std::filesystem;

std::map<std::string, Test>& tests() {
    static std::map<std::string, Test> all;
    return all;
}

void fail(const char* file, int line, const std::string& what) {
    fprintf(stderr, "%s:%d: %s\n", file, line, what.c_str());
    fflush(stdout);
    _exit(1);
}

std::string library_file(const std::string& name) {
    return fs::read_symlink("/proc/self/exe").parent_path() / "../lib" / name;
}

static bool ends_well(const std::function<void()>& body) {
    fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
        body();
        exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status)) fprintf(stderr, "ended by signal %d\n", WTERMSIG(status));
    return status == 0;
}

std::string output_of(const std::function<void()>& body) {
    FILE* file = tmpfile();
    const bool well = ends_well([&] {
        for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) dup2(fileno(file), descriptor);
        body();
    });
    std::string output;
    rewind(file);
    for (int byte; (byte = fgetc(file)) != EOF;) output += char(byte);
    fclose(file);
    if (!well) fail(__FILE__, __LINE__, "the process failed, after writing:\n" + output);
    return output;
}

int main(int count, char** args) {
    const std::string verb = count > 1 ? args[1] : "";
    const std::string prefix = fs::path(args[0]).filename().string() + ":";
    for (const auto& [name, test] : tests()) {
        if (verb == "list") printf("%s%s\n", prefix.c_str(), name.c_str());
        if (verb != "run" || count < 3 || args[2] != prefix + name) continue;
        char folder[] = "/dev/shm/gpulog-test-XXXXXX";
        CHECK(mkdtemp(folder) && setenv("GPULOG_DIR", folder, 1) == 0);
        const bool passed = ends_well(test);
        fs::remove_all(folder);
        return passed ? 0 : 1;
    }
    if (verb != "list") fprintf(stderr, "Usage: %s list | run NAME\n", args[0]);
    return verb == "list" ? 0 : 2;
}
