// Faults whose cause is in a launch's arguments: `memory SCENARIO`.

#include <cuda.h>
#include <cuda_runtime.h>

#include "scenarios.hpp"
#include "waiting.cuh"

template <class T>
__global__ void scatter(T* values, long at) {
    values[at] = 1;
}

__global__ void pass_time(long milliseconds) { wait_for(nullptr, milliseconds); }

enum class Mode { kFast = 3 };

struct View {
    long length;
    float* values;
};

__global__ void inspect(View view, Mode, bool, float, const float*, void*, void*, void*, void*) {
    view.values[view.length] = 1;
}

__global__ void use_the_heap(void** block) { *block = malloc(64); }

__device__ float table[1024];

constexpr size_t kMiB = 1 << 20;
constexpr long kFarAway = 1l << 40;

float* allocate() {
    float* values;
    MUST(cudaMalloc(&values, 64 * kMiB));
    return values;
}

__noinline__ void remesh(float* values) { MUST(cudaFree(values)); }

/// The first launch loads the module, which so can't take the freed addresses.
void use_after_free() {
    float* values = allocate();
    scatter<<<1, 1>>>(values, 0);
    remesh(values);
    scatter<<<128, 64>>>(values, 4096);
}

/// A pool keeps freed memory mapped, so the index causes the fault.
void stream_ordered(bool frees_first) {
    cudaStream_t stream;
    float* values;
    MUST(cudaStreamCreate(&stream));
    MUST(cudaMallocAsync(&values, kMiB, stream));
    if (frees_first) MUST(cudaFreeAsync(values, stream));
    scatter<<<1, 1, 0, stream>>>(values, kFarAway);
    if (!frees_first) cudaFreeAsync(values, stream);
}

void unmapped() {
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory;
    CUdeviceptr values;
    MUST(cudaFree(nullptr));
    MUST(cuMemCreate(&memory, 2 * kMiB, &properties, 0));
    MUST(cuMemAddressReserve(&values, 32 * kMiB, 0, 0, 0));
    MUST(cuMemMap(values, 2 * kMiB, 0, memory, 0));
    MUST(cuMemSetAccess(values, 2 * kMiB, &access, 1));
    scatter<<<1, 1>>>(reinterpret_cast<float*>(values), 0);
    MUST(cudaDeviceSynchronize());
    MUST(cuMemUnmap(values, 2 * kMiB));
    scatter<<<1, 1>>>(reinterpret_cast<float*>(values), 0);
}

void two_streams() {
    cudaStream_t first, second;
    float* values = allocate();
    MUST(cudaStreamCreate(&first));
    MUST(cudaStreamCreate(&second));
    scatter<<<1, 1, 0, first>>>(values, 0);
    pass_time<<<1, 1, 0, second>>>(1234);
    scatter<<<1, 1, 0, first>>>(values, kFarAway);
}

void every_sort() {
    void *variable, *pinned, **block, *on_the_heap;
    float on_the_stack;
    MUST(cudaGetSymbolAddress(&variable, table));
    MUST(cudaMallocHost(&pinned, 4096));
    MUST(cudaMalloc(&block, sizeof(void*)));
    use_the_heap<<<1, 1>>>(block);
    MUST(cudaMemcpy(&on_the_heap, block, sizeof(void*), cudaMemcpyDeviceToHost));
    const View view = {kFarAway, allocate() + 256};
    inspect<<<1, 1>>>(view, Mode::kFast, true, 0.25f, nullptr, variable, pinned, &on_the_stack, on_the_heap);
}

int main(int, char** args) {
    const Scenarios scenarios = {
        {"use_after_free", use_after_free},
        {"free_before_launch", [] { stream_ordered(true); }},
        {"free_behind_launch", [] { stream_ordered(false); }},
        {"unmapped", unmapped},
        {"two_streams", two_streams},
        {"every_sort", every_sort},
    };
    choose(scenarios, args[1])();
    MUST(cudaDeviceSynchronize());
}
