// Built with ThreadSanitizer. With no argument it has no race; `late` and `blocks` each add a real one.
#include <gpulog/cpu.hpp>

#include <atomic>
#include <thread>

constexpr unsigned kBlocks = 6, kThreads = 4;
static int tile[kBlocks][kThreads], sums[kBlocks][kThreads], last_words[kBlocks];

__global__ void neighbours(int round) {
    GPULOG_KERNEL();
    const unsigned block = blockIdx.x, thread = threadIdx.x;
    if (thread == kThreads) {
        last_words[block] = round;
        return;
    }
    for (int step = 0; step < 3; ++step) {
        tile[block][thread] = round + step;
        __syncthreads();
        sums[block][thread] += tile[block][(thread + 1) % kThreads] + last_words[block];
        __syncthreads();
    }
    GPULOG_PRINT("{} has {}", "thread", sums[block][thread]);
    GPULOG_THROW_IF(block == 1, std::domain_error, "in %s", "block 1");
}

int contested;

/// One thread writes between two barriers, and another reads there.
__global__ void race_between_barriers() {
    __syncthreads();
    if (threadIdx.x == 0) contested = 1;
    if (threadIdx.x == 1) sums[0][0] = contested;
    __syncthreads();
}

/// A barrier orders only its own block. The wait orders nothing, and only keeps the blocks on different threads.
__global__ void race_between_blocks() {
    static std::atomic<int> arrived;
    if (blockIdx.x == 0) contested = 1;
    __syncthreads();
    arrived.fetch_add(1, std::memory_order_relaxed);
    while (arrived.load(std::memory_order_relaxed) < 2) std::this_thread::yield();
    __syncthreads();
    if (blockIdx.x == 1) sums[0][0] = contested;
}

int main(int count, char** args) {
    const std::string race = count > 1 ? args[1] : "";
    std::vector<gpulog::Event> events;
    gpulog::Options options;
    options.on_throw = gpulog::OnThrow::exit;
    options.sink = [&](const gpulog::Event& event) { events.push_back(event); };
    gpulog::Logger log(options);
    if (race == "late") log.run(1, 2, race_between_barriers);
    if (race == "blocks") log.run(2, 1, race_between_blocks);
    for (int round = 0; round < 3; ++round) {
        const std::optional<gpulog::Error> error = log.try_run(kBlocks, kThreads + 1, [=] { neighbours(round); });
        if (!error || error->count() != kThreads || events.size() != kBlocks * kThreads + 1) return 1;
        events.clear();
    }
    return sums[kBlocks - 1][0] == 27 ? 0 : 1;
}
