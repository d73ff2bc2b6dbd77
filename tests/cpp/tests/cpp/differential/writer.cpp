// The C++ writer as a shared library, and a warp for either writer to run on. warp.rs declares the same functions.
//
// The lanes are coroutines of one thread, the lowest lane that can run goes first, and time passes only in a pause. So
// a call has exactly one outcome, to the last timestamp.

#include <gpulog/kernels.hpp>

#include <ucontext.h>

#include <algorithm>
#include <vector>

using namespace gpulog::detail;

/// `Surroundings` in warp.rs, which describes each field.
struct Surroundings {
    u64 control, launch, now;
    u64 reader_wakes_at, limit_after_waking, time_away;
    u32 block[3], block_dim[2], warp_index, active, lane;
};

namespace {

struct Coroutine {
    ucontext_t context;
    std::vector<char> stack = std::vector<char>(256 << 10);
    /// The lanes that it waits for in an exchange, or zero.
    u32 awaited = 0;
    u64 offer = 0, received[record::kLanes] = {};
};

struct Scheduler {
    Surroundings* around;
    u64 began;
    void (*body)(void*);
    void* user;
    u32 unfinished;
    ucontext_t context;
    Coroutine lanes[record::kLanes];
};

thread_local Scheduler scheduler;

u64& word_at(u64 address) { return *reinterpret_cast<u64*>(address); }

void run_lane() {
    scheduler.body(scheduler.user);
    scheduler.unfinished &= ~(1u << scheduler.around->lane);
}

}  // namespace

/// Runs `body` in each active lane. Returns false if lanes are left waiting for each other, which would hang a GPU.
extern "C" bool warp_run(Surroundings* around, void (*body)(void*), void* user) {
    scheduler.around = around, scheduler.began = around->now;
    scheduler.body = body, scheduler.user = user, scheduler.unfinished = around->active;
    for (u32 lane = 0; lane < record::kLanes; ++lane) {
        Coroutine& coroutine = scheduler.lanes[lane];
        coroutine.awaited = 0;
        if ((around->active >> lane & 1) == 0) continue;
        getcontext(&coroutine.context);
        coroutine.context.uc_stack = {coroutine.stack.data(), 0, coroutine.stack.size()};
        coroutine.context.uc_link = &scheduler.context;
        makecontext(&coroutine.context, run_lane, 0);
    }
    for (u32 lane = 0; lane < record::kLanes;) {
        if ((scheduler.unfinished >> lane & 1) == 0 || scheduler.lanes[lane].awaited != 0) {
            ++lane;
            continue;
        }
        around->lane = lane;
        swapcontext(&scheduler.context, &scheduler.lanes[lane].context);
        lane = 0;
    }
    return scheduler.unfinished == 0;
}

/// Waits for `lanes`, and returns the 32 values that were offered.
extern "C" const u64* warp_exchange(u32 lanes, u64 offer) {
    Coroutine& own = scheduler.lanes[scheduler.around->lane];
    own.awaited = lanes, own.offer = offer;
    u32 arrived = 0;
    u64 offers[record::kLanes] = {};
    for (u32 lane = 0; lane < record::kLanes; ++lane) {
        if (scheduler.lanes[lane].awaited == lanes) arrived |= 1u << lane, offers[lane] = scheduler.lanes[lane].offer;
    }
    for (Coroutine& other : scheduler.lanes) {
        if (arrived != lanes || other.awaited != lanes) continue;
        std::copy(offers, offers + record::kLanes, other.received);
        other.awaited = 0;
    }
    swapcontext(&own.context, &scheduler.context);
    return own.received;
}

/// Lets time pass, in steps that grow so that a wait of seconds takes few rounds. The reader may wake meanwhile.
extern "C" void warp_pause(u32 nanoseconds) {
    Surroundings& around = *scheduler.around;
    around.now += nanoseconds + std::clamp<u64>((around.now - scheduler.began) / 8, 1'024, ctl::kQueueStopped / 2);
    if (around.time_away != 0) {
        around.now += around.time_away, around.time_away = 0;
        word_at(around.control + ctl::kReadBegun) = around.now;
    }
    if (around.now < around.reader_wakes_at) return;
    const u64 header = word_at(around.control + ctl::kFile);
    word_at(header + file::kLimit) = around.limit_after_waking;
    word_at(header + file::kHeartbeat) = 0;
}

namespace {

struct Platform {
    static constexpr u64 kLinger = ctl::kLinger;
    static inline thread_local u32 trapped = 0;

    static const Surroundings& around() { return *scheduler.around; }
    static u64 control() { return around().control; }
    static u32 setting(u64 address) { return *reinterpret_cast<u32*>(address); }
    static u64 wide_setting(u64 address) { return load(address); }
    static Pair cached_pair(u64 address) { return {load(address), load(address + 8)}; }
    static u64 load(u64 address) { return word_at(address); }
    static void store(u64 address, u64 value) { word_at(address) = value; }
    static void store_word(u64 address, u32 value) { *reinterpret_cast<u32*>(address) = value; }
    static u64 add(u64 address, u64 value) { return (word_at(address) += value) - value; }
    static void raise(u64 address, u64 value) { store(address, std::max(load(address), value)); }
    static void fence() {}
    static void device_fence() {}
    static void trap() { trapped |= 1u << lane(); }
    static u64 now() { return around().now; }
    static void pause(u32 nanoseconds) { warp_pause(nanoseconds); }
    static u32 opaque(u32 value) { return value; }
    static u32 zero_after(u32) { return 0; }
    static u64 launch() { return around().launch; }
    static u32 lane() { return around().lane; }
    static u32 thread() { return around().warp_index * record::kLanes + lane(); }
    static u32 active() { return around().active; }
    static u32 count(u32 lanes) { return u32(__builtin_popcount(lanes)); }
    static u32 leader(u32 lanes) { return u32(__builtin_ctz(lanes)); }
    static u32 rank(u32 lanes) { return count(lanes & ((1u << lane()) - 1)); }
    static u32 ballot(u32 lanes, bool vote) { return lanes_with(warp_exchange(lanes, vote), 1) & lanes; }
    static void rejoin(u32 lanes) { ballot(lanes, true); }
    static u32 peers(u32 lanes, u64 key) { return lanes_with(warp_exchange(lanes, key), key) & lanes; }

    static void store_cell(u64 address, Cell cell, u32 last) {
        store(address, u64(cell.b) << 32 | cell.a);
        store(address + 8, u64(last) << 32 | cell.c);
    }

    static u64 swap_if(u64 address, u64 expected, u64 value) {
        const u64 old = load(address);
        if (old == expected) store(address, value);
        return old;
    }

    static Cell warp() {
        struct Sides {
            u32 x, y, z;
        };
        const Surroundings& at = around();
        return pack_warp(Sides{at.block[0], at.block[1], at.block[2]}, Sides{at.block_dim[0], at.block_dim[1], 1},
                         thread());
    }

    template <class T>
    static T broadcast(u32 lanes, T value, u32 from) {
        return T(warp_exchange(lanes, value)[from]);
    }

    template <class Body>
    static void each_warp(Body body) {
        body(active());
    }

    template <class Body>
    static void one_at_a_time(bool wanted, Body body) {
        if (wanted) body();
    }

    static u32 lanes_with(const u64* offers, u64 wanted) {
        u32 lanes = 0;
        for (u32 index = 0; index < record::kLanes; ++index) lanes |= u32(offers[index] == wanted) << index;
        return lanes;
    }
};

/// Gives `To` the words in the form that a site with so many gives them.
template <class To>
void send(const u32* entry, const u32* words, u32 count) {
    if (count == 1) return To::send(entry, Gathered<2>{{words[0], 0}});
    if (count == 2) return To::send(entry, Gathered<2>{{words[0], words[1]}});
    if (count == 3) return To::send(entry, Gathered<3>{{words[0], words[1], words[2]}});
    std::vector<u32> list(Listed::kHead);
    list[Listed::kSize] = count;
    list.insert(list.end(), words, words + count);
    To::send(entry, Listed{list.data()});
}

/// What the catalogue would have for a site: its number once it is announced, and otherwise zero. It has no site with a
/// cap of its own.
u32 known_number(const u32* entry) {
    const u64 id = Writer<Platform>::id_of(entry);
    const Pair known =
        Platform::cached_pair(Platform::control() + ctl::kSet + (id >> 32) % ctl::kSetPlaces * ctl::kPlaceBytes);
    const bool has_cap = (entry[site::kEntryDescriptor / 4] >> 24 & site::kFlagFirst) != 0;
    return known.low == id && known.high != ctl::kNoSite && !has_cap ? u32(known.high) : 0;
}

}  // namespace

extern "C" void writer_print(const u32* entry, const u32* words, u32 count) {
    send<Writer<Platform>>(entry, words, count);
}

/// As the writer of `gpulog run` sends three words.
extern "C" void writer_print_captured(const u32* entry, const u32* words) {
    const Gathered<3> message{{words[0], words[1], words[2]}};
    const u64 control = Platform::control();
    if (control != 0 && Writer<Platform>::try_send(control, known_number(entry), [&] { return message; })) return;
    Writer<Platform>::send(entry, message);
}

/// Returns whether this lane trapped.
extern "C" bool writer_fail(const u32* entry, const u32* words, u32 count) {
    Platform::trapped &= ~(1u << Platform::lane());
    send<Failure<Platform>>(entry, words, count);
    return Platform::trapped >> Platform::lane() & 1;
}

extern "C" void writer_mark(const u32* entry) { Writer<Platform>::mark(entry); }
