// An ordinary program that changes where its kernels' lines go: `outputs SCENARIO CUBIN`.

#include <cuda.h>
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "scenarios.hpp"

namespace {

CUfunction hello;

void launch(unsigned number, unsigned threads = 1) {
    void* arguments[] = {&number};
    MUST(cuLaunchKernel(hello, 1, 1, 1, threads, 1, 1, 0, nullptr, arguments, nullptr));
}

void say(unsigned number) {
    launch(number);
    MUST(cuCtxSynchronize());
}

/// Its status is 3 if the wait for that line returns.
void print_to_a_closed_pipe() {
    int ends[2];
    if (pipe(ends) != 0 || dup2(ends[1], STDOUT_FILENO) == -1 || close(ends[0]) != 0) exit(2);
    setvbuf(stdout, nullptr, _IONBF, 0);
    say(1);
    _exit(3);
}

/// Lines 1 and 3 go to the original stream. Line 2 goes to `stream`, whose lock the program holds meanwhile.
void say_into(FILE* stream) {
    say(1);
    FILE* const original = stdout;
    stdout = stream;
    flockfile(stream);
    printf("before\n");
    say(2);
    printf("after\n");
    funlockfile(stream);
    fclose(stream);
    stdout = original;
    say(3);
}

void say_into_memory() {
    char* text = nullptr;
    size_t length = 0;
    say_into(open_memstream(&text, &length));
    fputs(text, stderr);
}

/// The stream that counts is the one at the wait.
void assign_after_the_launch() {
    FILE* const original = stdout;
    stdout = fopen("other", "w");
    for (unsigned round = 0; round < 100; ++round) launch(round, 256);
    fclose(stdout);
    stdout = fopen("file", "w");
    MUST(cuCtxSynchronize());
    fclose(stdout);
    stdout = original;
}

void reopen() {
    say(1);
    if (!freopen("file", "w", stdout)) exit(2);
    say(2);
}

/// The program's next file gets descriptor 1.
void close_stdout() {
    fclose(stdout);
    if (open("file", O_WRONLY | O_CREAT, 0600) != STDOUT_FILENO) exit(2);
    say(1);
}

}  // namespace

int main(int, char** args) {
    const Scenarios scenarios = {
        {"sigpipe", print_to_a_closed_pipe},
        {"sigpipe_ignored", [] { signal(SIGPIPE, SIG_IGN), print_to_a_closed_pipe(); }},
        {"sigpipe_handled", [] { signal(SIGPIPE, [](int) { exit(4); }), print_to_a_closed_pipe(); }},
        {"fopen", [] { say_into(fopen("file", "w")); }},
        {"memstream", say_into_memory},
        {"assign_after_the_launch", assign_after_the_launch},
        {"freopen", reopen},
        {"fclose", close_stdout},
    };
    const auto scenario = choose(scenarios, args[1]);
    CUcontext context;
    CUmodule module;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxPushCurrent(context));
    MUST(cuModuleLoad(&module, args[2]));
    MUST(cuModuleGetFunction(&hello, module, "hello"));
    scenario();
}
