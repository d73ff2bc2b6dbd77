// Failures whose cause gpulog explains, over the driver's own interface: `causes SCENARIO FOLDER`.

#include <cuda.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>

#include "scenarios.hpp"

namespace {

CUmodule module;

CUresult launch(const char* name, unsigned long long argument, unsigned blocks, unsigned threads, unsigned rows = 1) {
    CUfunction kernel;
    MUST(cuModuleGetFunction(&kernel, module, name));
    void* arguments[] = {&argument};
    return cuLaunchKernel(kernel, blocks, rows, 1, threads, 1, 1, 0, nullptr, arguments, nullptr);
}

/// As an autotuner does, it tries many sizes, and goes on with one that fits.
void refused() {
    for (unsigned threads = 256; threads <= 1'024; threads += 256) printf("%d\n", launch("bounded", 0, 1, threads));
    printf("%d\n", launch("bounded", 0, 1, 32, 70'000));
    MUST(launch("bounded", 0, 1, 128));
}

void refused_often() {
    for (const char* name : {"bounded", "give_up", "check_values", "chat_then_trap", "write_to"}) {
        launch(name, 0, 1, 2'048), launch(name, 0, 1, 32, 70'000), launch(name, 0, 0, 32);
    }
}

/// Appends the variable ENTRY to the file that stands in for the kernel log.
void log_entry(CUdeviceptr address) {
    if (!getenv("ENTRY")) return;
    int domain, bus, device;
    MUST(cuDeviceGetAttribute(&domain, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 0));
    MUST(cuDeviceGetAttribute(&bus, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 0));
    MUST(cuDeviceGetAttribute(&device, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 0));
    char gpu[32], page[32];
    snprintf(gpu, sizeof gpu, "PCI:%04x:%02x:%02x", domain, bus, device);
    snprintf(page, sizeof page, "0x%llx_%08llx", address >> 32, address & 0xffff'f000);
    const std::map<std::string, std::string> values = {
        {"{gpu}", gpu}, {"{page}", page}, {"{pid}", std::to_string(getpid())}};
    std::string entry = getenv("ENTRY");
    for (const auto& [name, value] : values) {
        if (const size_t at = entry.find(name); at != entry.npos) entry.replace(at, name.size(), value);
    }
    std::ofstream(getenv("GPULOG_KMSG"), std::ios::app) << "4,1,1,-;NVRM: Xid " << entry << "\n";
}

void write_to_freed_memory() {
    constexpr size_t kBytes = 64 << 20;
    CUdeviceptr memory;
    MUST(launch("bounded", 0, 1, 1));
    MUST(cuMemAlloc(&memory, kBytes));
    MUST(cuMemFree(memory));
    const CUdeviceptr address = memory + kBytes / 2;
    printf("page 0x%llx\n", address & ~0xfffull);
    log_entry(address);
    MUST(launch("write_to", address, 1, 1));
}

}  // namespace

int main(int, char** args) {
    const Scenarios scenarios = {
        {"give_up", [] { MUST(launch("give_up", 5, 4, 64)); }},
        {"many_give_up", [] { MUST(launch("give_up", 5, 512, 128)); }},
        {"give_up_mid_line", [] { MUST(launch("give_up_mid_line", 0, 1, 1)); }},
        {"check_values", [] { MUST(launch("check_values", 10, 1, 64)); }},
        {"check_tile", [] { MUST(launch("check_tile", 5, 64, 128)); }},
        {"check_scalar", [] { MUST(launch("check_scalar", 1, 256, 32)); }},
        {"one_lane_speaks", [] { MUST(launch("one_lane_speaks", 1, 1, 32)); }},
        {"one_lane_of_each_warp_speaks", [] { MUST(launch("one_lane_speaks", 1, 256, 32)); }},
        {"one_lane_of_each_warp_explains", [] { MUST(launch("one_lane_explains", 5, 256, 32)); }},
        {"chat_then_trap", [] { MUST(launch("chat_then_trap", 7, 1, 32)); }},
        // Only the mock driver has these kernels.
        {"final_format_and_no_trap", [] { MUST(launch("give_up_in_words", 5, 1, 64)); }},
        {"final_format_and_a_wait", [] { MUST(launch("give_up_in_words", 5, 1, 64)), getchar(); }},
        {"final_format_in_a_flood", [] { MUST(launch("give_up_in_words", 5, 4'096, 64)); }},
        {"final_format_and_a_fault", [] { launch("give_up_in_words", 5, 1, 64), launch("write_to", 0, 1, 1); }},
        {"harmless", [] { MUST(launch("bounded", 0, 1, 1)), log_entry(0); }},
        {"refused", refused},
        {"refused_often", refused_often},
        {"write_to_freed_memory", write_to_freed_memory},
    };
    const auto scenario = choose(scenarios, args[1]);
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxPushCurrent(context));
    MUST(cuModuleLoad(&module, (args[2] + std::string("/causes.cubin")).c_str()));
    scenario();
    MUST(cuCtxSynchronize());
}
