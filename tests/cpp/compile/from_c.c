// The C interface from C: a launch on the CPU that traps, and arguments that are not valid.
#include <gpulog/gpulog.h>

#include <stdio.h>

static bool trap_in_thread_3(void* user, gpulog_cpu_thread* thread) {
    ((int*)user)[thread->thread[0]] = 1;
    return thread->thread[0] != 3;
}

static void show(gpulog_error* error) {
    puts(error ? error->event->text : "fine");
    gpulog_error_free(error);
}

int main(void) {
    gpulog_logger* logger = NULL;
    gpulog_options options = {.size = sizeof options, .when_full = 9, .no_console = true};
    show(gpulog_logger_new(&options, &logger));
    options.when_full = GPULOG_WHEN_FULL_DROP;
    show(gpulog_logger_new(&options, NULL));
    show(gpulog_logger_flush(NULL));
    show(gpulog_logger_new(&options, &logger));
    show(gpulog_logger_set_filter(logger, NULL));
    show(gpulog_logger_attach(logger, &options));
    show(gpulog_logger_attach_library(logger, &options));
    int ran[4] = {0};
    const uint32_t grid[] = {1, 1, 1}, block[] = {4, 1, 1};
    show(gpulog_logger_run(logger, grid, block, trap_in_thread_3, ran));
    gpulog_logger_free(logger);
    options.size += 8;
    gpulog_error* error = gpulog_logger_new(&options, &logger);
    const bool refused = error && error->kind == GPULOG_ERROR_SETTING;
    gpulog_error_free(error);
    return refused && ran[0] + ran[1] + ran[2] + ran[3] == 4 ? 0 : 1;
}
