// Says hello with whichever driver the dynamic loader gives it, and names that driver: `chooser CUBIN`.
//
// With LINKED it is linked to the driver, and otherwise it opens the file in DRIVER, or `libcuda.so.1`. It can be built
// as a library too, which `chooser CUBIN LIBRARY [deep]` opens and calls.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef LINKED
int cuInit(), cuDriverGetVersion(), cuDevicePrimaryCtxRetain(), cuCtxPushCurrent_v2(), cuModuleLoad(),
    cuModuleGetFunction(), cuLaunchKernel(), cuCtxSynchronize();
#define FUNCTION(name) name
#else
static void* open_driver(void) {
    void* driver = dlopen(getenv("DRIVER") ? getenv("DRIVER") : "libcuda.so.1", RTLD_NOW);
    if (!driver) puts("no driver"), exit(0);
    return driver;
}
#define FUNCTION(name) ((int (*)())dlsym(open_driver(), #name))
#endif

int say_hello(const char* cubin) {
    void *context, *module, *kernel, *none = NULL;
    unsigned number = 1;
    void* arguments[] = {&number};
    Dl_info driver;
    dladdr((void*)FUNCTION(cuDriverGetVersion), &driver);
    puts(driver.dli_fname);
    return FUNCTION(cuInit)(0) || FUNCTION(cuDevicePrimaryCtxRetain)(&context, 0) ||
           FUNCTION(cuCtxPushCurrent_v2)(context) || FUNCTION(cuModuleLoad)(&module, cubin) ||
           FUNCTION(cuModuleGetFunction)(&kernel, module, "hello") ||
           FUNCTION(cuLaunchKernel)(kernel, 1, 1, 1, 2, 1, 1, 0, none, arguments, none) || FUNCTION(cuCtxSynchronize)();
}

int main(int count, char** args) {
    if (count == 2) return say_hello(args[1]);
    void* library = dlopen(args[2], count == 3 ? RTLD_NOW : RTLD_NOW | RTLD_DEEPBIND);
    if (!library) return puts(dlerror()), 2;
    return ((int (*)(const char*))dlsym(library, "say_hello"))(args[1]);
}
