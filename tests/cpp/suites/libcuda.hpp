// NVIDIA's driver, or the mock in its place, as a program with neither nvcc nor CUDA's headers reaches it.
#pragma once

#include "harness.hpp"

#include <dlfcn.h>

template <class Result = int, class... A>
Result call_driver(const char* name, A... args) {
    static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
    void* const function = library ? dlsym(library, name) : nullptr;
    CHECK(function);
    return reinterpret_cast<Result (*)(A...)>(function)(args...);
}

#define CUDA(name, ...) CHECK_EQ(call_driver(#name, __VA_ARGS__), 0)

/// kernels.cuh in a context, which is current from now on.
struct Kernels {
    void *context = nullptr, *module = nullptr;
    enum class In { primary_context, own_context };

    explicit Kernels(int ordinal = 0, In where = In::primary_context) {
        CUDA(cuInit, 0);
        if (where == In::own_context) {
            CUDA(cuCtxCreate_v2, &context, 0, ordinal);
        } else {
            CUDA(cuDevicePrimaryCtxRetain, &context, ordinal);
            CUDA(cuCtxPushCurrent_v2, context);
        }
        CUDA(cuModuleLoad, &module, library_file("cpp-nvrtc.ptx").c_str());
    }

    void launch(const char* name, unsigned blocks, unsigned threads, unsigned arg, void* stream = nullptr) const {
        void *function = nullptr, *args[] = {&arg};
        CUDA(cuCtxPushCurrent_v2, context);
        CUDA(cuModuleGetFunction, &function, module, name);
        CUDA(cuLaunchKernel, function, blocks, 1u, 1u, threads, 1u, 1u, 0u, stream, +args, nullptr);
        CUDA(cuCtxPopCurrent_v2, &function);
    }
};

/// kernels.cuh as a library, which no context has loaded yet.
struct Library {
    CUlib_st* handle = nullptr;

    Library() {
        CUDA(cuInit, 0);
        const std::string file = library_file("cpp-nvrtc.ptx");
        CUDA(cuLibraryLoadFromFile, &handle, file.c_str(), nullptr, nullptr, 0u, nullptr, nullptr, 0u);
    }

    /// Launches one thread in the context of `where`.
    void launch(const Kernels& where, const char* name, unsigned arg) const {
        void *kernel = nullptr, *args[] = {&arg};
        CUDA(cuCtxPushCurrent_v2, where.context);
        CUDA(cuLibraryGetKernel, &kernel, handle, name);
        CUDA(cuLaunchKernel, kernel, 1u, 1u, 1u, 1u, 1u, 1u, 0u, nullptr, +args, nullptr);
        CUDA(cuCtxPopCurrent_v2, &kernel);
    }
};

/// One that is non-blocking, in the current context.
inline void* new_stream() {
    void* stream = nullptr;
    CUDA(cuStreamCreate, &stream, 1);
    return stream;
}

/// Its events may be read after a flush or a synchronize, or once it has ended.
struct Listener : Events {
    std::optional<gpulog::Logger> log;

    explicit Listener(const Kernels& kernels, int ordinal = 0, gpulog::Options options = {}) {
        options.console = false;
        options.sink = [this](const gpulog::Event& event) { all.push_back(event); };
        log = gpulog::Logger::on_device(ordinal, options);
        log->attach(kernels.module);
    }
};
