// An ordinary program over the driver's own interface: `driver SCENARIO FOLDER`, with the images in that folder.

#define CUDA_ENABLE_DEPRECATED
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <thread>

#include "scenarios.hpp"

namespace {

std::string folder;

std::string path(const std::string& image) { return folder + "/" + image; }

std::string bytes(const std::string& image) {
    std::stringstream all;
    all << std::ifstream(path(image)).rdbuf();
    return all.str();
}

CUcontext use_primary() {
    CUcontext context;
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxPushCurrent(context));
    return context;
}

CUmodule load(const std::string& image = "kernels.cubin") {
    CUmodule module;
    MUST(cuModuleLoadData(&module, bytes(image).c_str()));
    return module;
}

CUfunction function(CUmodule module, const char* name = "hello") {
    CUfunction found;
    MUST(cuModuleGetFunction(&found, module, name));
    return found;
}

CUfunction function(CUlibrary library) {
    CUkernel found;
    MUST(cuLibraryGetKernel(&found, library, "hello"));
    return reinterpret_cast<CUfunction>(found);
}

void launch(CUfunction kernel, unsigned number, unsigned threads = 2) {
    void* arguments[] = {&number};
    MUST(cuLaunchKernel(kernel, 1, 1, 1, threads, 1, 1, 0, nullptr, arguments, nullptr));
}

void run(CUfunction kernel, unsigned number) {
    launch(kernel, number);
    MUST(cuCtxSynchronize());
}

/// Every kind of image by each of the six calls.
void loads() {
    use_primary();
    unsigned number = 0;
    for (const std::string image : {"kernels.cubin", "kernels.ptx", "lz4.fatbin", "zstd.fatbin"}) {
        const std::string data = bytes(image);
        CUmodule modules[4];
        CUlibrary libraries[2];
        CUjit_option option = CU_JIT_MAX_REGISTERS;
        CUlibraryOption preserved = CU_LIBRARY_BINARY_IS_PRESERVED;
        void *registers = reinterpret_cast<void*>(32), *yes = reinterpret_cast<void*>(1);
        MUST(cuModuleLoad(&modules[0], path(image).c_str()));
        MUST(cuModuleLoadData(&modules[1], data.c_str()));
        MUST(cuModuleLoadDataEx(&modules[2], data.c_str(), 1, &option, &registers));
        MUST(cuModuleLoadFatBinary(&modules[3],
                                   bytes(image.find(".fatbin") != image.npos ? image : "lz4.fatbin").c_str()));
        MUST(cuLibraryLoadData(&libraries[0], data.c_str(), nullptr, nullptr, 0, &preserved, &yes, 1));
        MUST(cuLibraryLoadFromFile(&libraries[1], path(image).c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
        for (const CUmodule module : modules) run(function(module), number++);
        for (const CUlibrary library : libraries) run(function(library), number++);
        for (const CUmodule module : modules) MUST(cuModuleUnload(module));
        for (const CUlibrary library : libraries) MUST(cuLibraryUnload(library));
    }
}

/// Each is the first launch of its module.
void launches() {
    use_primary();
    unsigned number = 0;
    void* arguments[] = {&number};
    const auto next = [&] {
        MUST(cuCtxSynchronize());
        ++number;
        return function(load());
    };
    MUST(cuLaunchCooperativeKernel(next(), 1, 1, 1, 2, 1, 1, 0, nullptr, arguments));
    const CUlaunchConfig config{1, 1, 1, 2, 1, 1, 0, nullptr, nullptr, 0};
    MUST(cuLaunchKernelEx(&config, next(), arguments, nullptr));

    CUgraph graph;
    CUgraphNode node;
    CUgraphExec ready;
    CUDA_KERNEL_NODE_PARAMS kernel{next(), 1, 1, 1, 2, 1, 1, 0, arguments, nullptr, nullptr, nullptr};
    const auto replay = [&] {
        MUST(cuGraphInstantiate(&ready, graph, 0));
        MUST(cuGraphLaunch(ready, nullptr));
    };
    MUST(cuGraphCreate(&graph, 0));
    MUST(cuGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
    replay();
    kernel.func = next();
    MUST(cuGraphExecKernelNodeSetParams(ready, node, &kernel));
    MUST(cuGraphLaunch(ready, nullptr));
    kernel.func = next();
    MUST(cuGraphKernelNodeSetParams(node, &kernel));
    replay();

    CUgraphNodeParams any{};
    any.type = CU_GRAPH_NODE_TYPE_KERNEL;
    any.kernel = {next(), 1, 1, 1, 2, 1, 1, 0, arguments, nullptr, nullptr, nullptr};
    MUST(cuGraphCreate(&graph, 0));
    MUST(cuGraphAddNode(&node, graph, nullptr, nullptr, 0, &any));
    replay();

    const CUfunction old = next();
    MUST(cuFuncSetBlockShape(old, 2, 1, 1));
    MUST(cuParamSeti(old, 0, number));
    MUST(cuParamSetSize(old, sizeof number));
    MUST(cuLaunchGrid(old, 1, 1));
    MUST(cuCtxSynchronize());
}

/// Modules take each other's addresses and handles.
void reloads() {
    use_primary();
    for (unsigned round = 0; round < 20; ++round) {
        const CUmodule module = load(round % 2 == 0 ? "kernels.cubin" : "other.cubin");
        run(function(module), round);
        MUST(cuModuleUnload(module));
    }
}

/// One library in two contexts, of which one ends with no wait.
void contexts() {
    CUlibrary library;
    CUcontext own;
    MUST(cuLibraryLoadData(&library, bytes("zstd.fatbin").c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    use_primary();
    for (unsigned round = 0; round < 3; ++round) {
        run(function(library), 2 * round);
        MUST(cuCtxCreate(&own, nullptr, 0, 0));
        run(function(library), 2 * round + 1);
        MUST(cuCtxDestroy(own));
    }
}

/// As a runtime finds the driver.
void by_address() {
    for (const char* name : {"libcuda.so.1", "libcuda.so"}) {
        void* library = dlopen(name, RTLD_NOW);
        auto find = reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(library, "cuGetProcAddress_v2"));
        decltype(&cuModuleLoadData) load_data;
        MUST(find("cuGetProcAddress", reinterpret_cast<void**>(&find), 12000, 0, nullptr));
        MUST(find("cuModuleLoadData", reinterpret_cast<void**>(&load_data), 12000, 0, nullptr));
        // The shim does not have this one.
        CUcontext current;
        MUST(reinterpret_cast<decltype(&cuCtxGetCurrent)>(dlsym(library, "cuCtxGetCurrent"))(&current));
        CUmodule module;
        use_primary();
        MUST(load_data(&module, bytes("kernels.cubin").c_str()));
        run(function(module), 1);
    }
}

/// Names the function that each CUDA version gets for one name.
void lookup_versions() {
    for (const int version : {11030, 12000}) {
        void* found;
        Dl_info about;
        MUST(cuGetProcAddress("cuGetProcAddress", &found, version, 0, nullptr));
        printf("%d: %s\n", version, dladdr(found, &about) && about.dli_sname ? about.dli_sname : "no export");
    }
}

/// As a runtime that loads through the driver's private tables.
void loaded_privately() {
    use_primary();
    CUmodule module;
    void* driver = dlmopen(LM_ID_BASE, "libcuda.so.1", RTLD_NOW);
    auto load_data = reinterpret_cast<decltype(&cuModuleLoadData)>(dlsym(driver, "cuModuleLoadData"));
    MUST(load_data(&module, bytes("kernels.cubin").c_str()));
    run(function(module), 1);
}

/// A line through stdio before each launch, and one past it after each wait.
void order() {
    use_primary();
    const CUfunction hello = function(load());
    CUdeviceptr word;
    CUevent event;
    unsigned copy;
    MUST(cuMemAlloc(&word, 8));
    MUST(cuEventCreate(&event, 0));
    const std::function<CUresult()> waits[] = {
        [] { return cuCtxSynchronize(); },
        [] { return cuStreamSynchronize(nullptr); },
        [&] { return cuEventRecord(event, nullptr), cuEventSynchronize(event); },
        [&] { return cuMemcpyDtoH(&copy, word, sizeof copy); },
        [] {
            while (cuStreamQuery(nullptr) == CUDA_ERROR_NOT_READY) usleep(10);
            return CUDA_SUCCESS;
        },
    };
    for (unsigned round = 0; round < 100; ++round) {
        printf("before %u\n", round);
        launch(hello, round, 1);
        MUST(waits[round % 5]());
        dprintf(STDOUT_FILENO, "after %u\n", round);
    }
}

/// More lines than a pipe holds, and one past stdio after the wait.
void overfill_a_pipe() {
    use_primary();
    const CUfunction hello = function(load());
    for (unsigned round = 0; round < 100; ++round) launch(hello, round, 256);
    MUST(cuCtxSynchronize());
    dprintf(STDOUT_FILENO, "after\n");
}

void say_hello() {
    use_primary();
    run(function(load()), 1);
}

/// It starts no process, so it must get no SIGCHLD, and `wait` must never find a child.
void childless() {
    signal(SIGCHLD, [](int) { _exit(5); });
    std::atomic<bool> is_done = false;
    std::thread waiter([&] {
        for (; !is_done; usleep(1000)) {
            if (waitpid(-1, nullptr, WNOHANG) != -1) _exit(6);
        }
    });
    say_hello();
    is_done = true;
    waiter.join();
}

/// Loads PTX with room for the compiler's whole log, and with less.
void info_log() {
    use_primary();
    for (const size_t room : {4096, 8}) {
        std::string log(room, '\0');
        CUmodule module;
        CUjit_option options[] = {CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, CU_JIT_LOG_VERBOSE};
        void* values[] = {log.data(), reinterpret_cast<void*>(room), reinterpret_cast<void*>(1)};
        MUST(cuModuleLoadDataEx(&module, bytes("kernels.ptx").c_str(), 3, options, values));
        printf("cut to %zu bytes: %s\n", reinterpret_cast<size_t>(values[1]), log.c_str());
        run(function(module), 1);
    }
}

void list_closed_descriptors() {
    printf("closed:");
    for (const int descriptor : {0, 1, 2}) {
        if (fcntl(descriptor, F_GETFD) == -1) printf(" %d", descriptor);
    }
    printf("\n");
}

/// SIGTERM ends it while a kernel that prints waits for its turn.
void terminate_before_a_line() {
    say_hello();
    const CUmodule module = load();
    const CUfunction stall = function(module, "stall"), hello = function(module);
    launch(stall, 60000);
    launch(hello, 2);
    raise(SIGTERM);
}

void fail_an_assertion() {
    say_hello();
    launch(function(load(), "check_index"), 3, 8);
    printf("the wait gave %d\n", int(cuCtxSynchronize()));
    exit(1);
}

void fork_and_exec() {
    say_hello();
    fflush(stdout);
    if (fork() == 0) exit(0);
    wait(nullptr);
    run(function(load()), 2);
    fflush(stdout);
    execl("/proc/self/exe", "driver", "hello", folder.c_str(), nullptr);
    exit(2);
}

/// The driver's answers must be its own.
void odd_images() {
    use_primary();
    CUmodule module;
    std::string damaged = bytes("zstd.fatbin");
    damaged[4] = 9;
    for (const std::string& image : {damaged, std::string("no image"), std::string()}) {
        printf("the load gave %d\n", int(cuModuleLoadData(&module, image.c_str())));
    }
    printf("the load gave %d\n", int(cuModuleLoad(&module, "/nowhere")));
    run(function(load()), 1);
}

}  // namespace

int main(int, char** args) {
    const Scenarios scenarios = {
        {"loads", loads},
        {"launches", launches},
        {"reloads", reloads},
        {"contexts", contexts},
        {"by_address", by_address},
        {"loaded_privately", loaded_privately},
        {"lookup_versions", lookup_versions},
        {"childless", childless},
        {"info_log", info_log},
        {"descriptors", [] { list_closed_descriptors(), say_hello(), list_closed_descriptors(); }},
        {"terminated", terminate_before_a_line},
        {"leave_a_silent_kernel", [] { say_hello(), launch(function(load(), "stall"), 60000), _exit(0); }},
        {"order", order},
        {"overfill_a_pipe", overfill_a_pipe},
        {"hello", say_hello},
        {"assert", fail_an_assertion},
        {"fork_and_exec", fork_and_exec},
        {"odd_images", odd_images},
        {"quick_exit", [] { say_hello(), fflush(stdout), _exit(0); }},
        {"status", [] { say_hello(), exit(3); }},
        {"killed", [] { say_hello(), raise(SIGKILL); }},
        {"no_wait", [] { use_primary(), launch(function(load()), 1); }},
        {"no_kernel", [] { use_primary(), exit(4); }},
    };
    const auto scenario = choose(scenarios, args[1]);
    folder = args[2];
    MUST(cuInit(0));
    scenario();
}
