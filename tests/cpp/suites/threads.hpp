// A GPU whose lanes are threads, in waves of 64, and whose memory is the host's. The writer reaches its ring as on any
// other, through a unit.
#pragma once

#include "harness.hpp"

#include <array>
#include <condition_variable>
#include <thread>
#include <utility>

using namespace gpulog::detail;

namespace {

/// Where the lanes of one wave exchange values.
class Exchange {
public:
    /// Waits for `lanes`, and returns what each gave.
    std::array<u64, 64> meet(u64 lanes, u32 lane, u64 value) {
        CHECK(lanes >> lane & 1);
        std::unique_lock lock(busy_);
        if (!open_[lanes]) open_[lanes] = std::make_shared<Meeting>();
        const auto meeting = open_[lanes];
        meeting->values[lane] = value;
        if ((meeting->here |= 1ull << lane) == lanes) {
            open_.erase(lanes);
            meeting->complete.notify_all();
        }
        meeting->complete.wait(lock, [&] { return meeting->here == lanes; });
        return meeting->values;
    }

private:
    struct Meeting {
        u64 here = 0;
        std::array<u64, 64> values{};
        std::condition_variable complete;
    };
    std::mutex busy_;
    std::map<u64, std::shared_ptr<Meeting>> open_;
};

struct Lane {
    Exchange* exchange;
    u64 active;
    u32 block, thread;
};
thread_local Lane self;

/// The fake device.
alignas(16) u64 device_link[3] = {wire::kVersion}, device_gate[3];
u64 launch_number = 1;
u32 block_width = 128, next_cause = GPULOG_CAUSE_NONE;
bool symbols_known = true;
std::set<void*> mapped, allocated;

struct Threads {
    static constexpr u64 kLinger = 0;

    static std::atomic<u64>& at(u64 address) { return *reinterpret_cast<std::atomic<u64>*>(address); }
    static u64 control() { return device_link[1]; }
    static u32 setting(u64 address) { return *reinterpret_cast<std::atomic<u32>*>(address); }
    static u64 wide_setting(u64 address) { return at(address); }
    static Pair cached_pair(u64 address) { return {at(address), at(address + 8)}; }
    static u64 load(u64 address) { return at(address); }
    static void store(u64 address, u64 value) { at(address) = value; }
    static void store_word(u64 address, u32 value) { *reinterpret_cast<std::atomic<u32>*>(address) = value; }
    static u64 add(u64 address, u64 value) { return at(address).fetch_add(value); }
    static void trap() { fail(__FILE__, __LINE__, "a lane trapped"); }
    static void fence() {}
    static void device_fence() {}
    static u64 now() { return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count(); }
    static void pause(u32) { std::this_thread::yield(); }
    static u32 opaque(u32 value) { return value; }
    static u64 launch() { return launch_number; }
    static u64 block() { return self.block; }
    static u32 thread() { return self.thread; }
    static Cell warp() { return pack_warp(gpulog::Dim(self.block, 0, 0), gpulog::Dim(block_width), thread()); }
    static u32 wave_lane() { return self.thread % 64; }
    static u64 wave_active() { return self.active; }
    static u64 wave_shuffle(u64 lanes, u64 value, u32 from) {
        return self.exchange->meet(lanes, wave_lane(), value)[from];
    }

    /// Voids the tag first, so that the reader never pairs a tag with another lap's data.
    static void store_cell(u64 address, Cell cell, u32 last) {
        store(address + 8, 0);
        store(address, u64(cell.b) << 32 | cell.a);
        store(address + 8, u64(last) << 32 | cell.c);
    }

    static void raise(u64 address, u64 value) {
        for (u64 old = load(address); old < value && !at(address).compare_exchange_weak(old, value);) {
        }
    }

    static u64 swap_if(u64 address, u64 expected, u64 value) {
        at(address).compare_exchange_strong(expected, value);
        return expected;
    }

    static u64 wave_ballot(u64 lanes, bool vote) {
        u64 yes = 0;
        for (const u64 bit : self.exchange->meet(lanes, wave_lane(), u64(vote) << wave_lane())) yes |= bit;
        return yes;
    }
};

using Cpu = Wave<Threads>;

/// A branch that a wave's lanes may disagree on. As on a GPU, only those that take it are active within it.
template <class Body>
void in_branch(bool is_taken, Body body) {
    const u64 outside = std::exchange(self.active, Threads::wave_ballot(self.active, is_taken));
    if (is_taken) body();
    self.active = outside;
}

gpulog_status status(u32 cause = GPULOG_CAUSE_NONE) { return {cause, "fakeError", "it went wrong"}; }

using Device = const gpulog_device*;
gpulog_unit fake = {
    GPULOG_VENDOR_NVIDIA,
    wire::kVersion,
    [](int* ordinal) { return *ordinal = 0, status(); },
    [](gpulog_device*) { return status(); },
    [](Device) { return status(); },
    [](Device, void* host, std::size_t) { return mapped.insert(host), status(); },
    [](Device, void* host, void** address) {
        return *address = host, status(mapped.count(host) ? 0 : GPULOG_CAUSE_VALUE);
    },
    [](Device, void* host) { return mapped.erase(host), status(); },
    [](Device, std::size_t bytes, void** address) {
        return allocated.insert(*address = aligned_alloc(256, bytes)), status();
    },
    [](Device, void* address) { return allocated.erase(address), free(address), status(); },
    [](Device, void* to, const void* from, std::size_t bytes) { return memcpy(to, from, bytes), status(); },
    [](Device, void* const*) { return status(); },
    [](Device, void*, void** symbols) {
        symbols[0] = device_link;
        symbols[1] = device_gate;
        return status(symbols_known ? 0 : GPULOG_CAUSE_SYMBOL);
    },
    [](bool take) { return status(take ? std::exchange(next_cause, GPULOG_CAUSE_NONE) : next_cause); },
};

/// Runs the `active` lanes of the second wave of each block.
void run_waves(u32 blocks, u64 active, const std::function<void(u32 thread)>& body) {
    std::vector<Exchange> exchanges(blocks);
    std::vector<std::thread> lanes;
    for (u32 block = 0; block < blocks; ++block) {
        for (u32 lane = 0; lane < 64; ++lane) {
            if ((active >> lane & 1) == 0) continue;
            lanes.emplace_back([&, block, lane] {
                self = {&exchanges[block], active, block, 64 + lane};
                body(self.thread);
            });
        }
    }
    for (std::thread& lane : lanes) lane.join();
}

}  // namespace
