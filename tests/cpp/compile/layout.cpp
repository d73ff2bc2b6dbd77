// Prints the layout of all that the first release compiled into users' objects. No later header may change a line.
#include <gpulog/gpulog.hpp>

#define SHOW(...) printf("%s %zu\n", #__VA_ARGS__, std::size_t(__VA_ARGS__))
#define AT(field) SHOW(offsetof(Struct, field))

int main() {
    // These stay exactly as they are.
    SHOW(sizeof(gpulog_thread));
    SHOW(sizeof(gpulog_value));
    SHOW(sizeof(gpulog_cpu_thread));
    SHOW(sizeof(gpulog_exception));
    SHOW(sizeof(gpulog_status));
    SHOW(sizeof(gpulog_launch));
    SHOW(sizeof(gpulog_device));
    SHOW(sizeof(gpulog_unit));
    SHOW(sizeof(gpulog_stats));
    // Objects of several releases share the inline functions of these.
    SHOW(sizeof(gpulog::Event));
    SHOW(sizeof(gpulog::Error));
    SHOW(sizeof(gpulog::Options));
    SHOW(sizeof(gpulog::Logger));
    // And no field moves, in those that may grow either.
    {
        using Struct = gpulog_thread;
        AT(block), AT(thread);
    }
    {
        using Struct = gpulog_value;
        AT(kind), AT(integer), AT(real), AT(bytes), AT(length);
    }
    {
        using Struct = gpulog_event;
        AT(kind), AT(level), AT(text), AT(text_length), AT(file), AT(line), AT(kernel), AT(thread), AT(launch),
            AT(time), AT(count), AT(count_is_exact), AT(args), AT(arg_count);
    }
    {
        using Struct = gpulog_error;
        AT(kind), AT(report), AT(event), AT(exception), AT(raise), AT(threads), AT(thread_count), AT(kept_file),
            AT(next);
    }
    {
        using Struct = gpulog_cpu_thread;
        AT(thread), AT(block), AT(block_dim), AT(grid_dim), AT(frame);
    }
    {
        using Struct = gpulog_exception;
        AT(name), AT(file), AT(raise);
    }
    {
        using Struct = gpulog_status;
        AT(cause), AT(name), AT(text);
    }
    {
        using Struct = gpulog_launch;
        AT(asked), AT(grid), AT(block), AT(shared_bytes), AT(kernel_registers), AT(kernel_threads),
            AT(kernel_static_shared_bytes), AT(kernel_dynamic_shared_bytes), AT(device_grid), AT(device_block),
            AT(device_threads), AT(device_registers), AT(device_shared_bytes);
    }
    {
        using Struct = gpulog_device;
        AT(ordinal), AT(name), AT(clock_offset), AT(clock_scale), AT(stream);
    }
    {
        using Struct = gpulog_unit;
        AT(vendor), AT(current_device), AT(open), AT(close), AT(map), AT(mapped_at), AT(unmap), AT(allocate),
            AT(release), AT(copy), AT(wait), AT(locate), AT(last_error);
    }
    {
        using Struct = gpulog_options;
        AT(size), AT(filter), AT(dir), AT(capacity), AT(format), AT(when_full), AT(on_throw), AT(no_console), AT(cpu),
            AT(sink), AT(release), AT(user), AT(unit);
    }
    {
        using Struct = gpulog_stats;
        AT(delivered), AT(lost), AT(exact), AT(limited), AT(skipped);
    }
}
