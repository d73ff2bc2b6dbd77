// Failing: counting a failure, and writing the first of its kind to an error slot.

namespace gpulog::detail {

/// Holds a thread back from its trap.
template <class P>
GPULOG_INLINE_ void linger(u64 nanoseconds) {
    const u64 began = P::now();
    GPULOG_ROLLED_
    while (P::now() - began < nanoseconds) P::pause(50000);
}

/// What failures are counted by: their site, unless a type of message has an overload.
template <class V>
GPULOG_INLINE_ u64 failure_key(const u32* entry, const V&) {
    return u64(entry[site::kEntryId / 4 + 1]) << 32 | entry[site::kEntryId / 4];
}

/// Whether a failure ends in a trap.
enum class Traps { as_set, always };

template <class P, Traps trapping = Traps::as_set>
struct Failure {
    /// Reports that the lanes that are here failed, and traps. If it returns, the thread is to end alone.
    ///
    /// The sites of one form share it. The trap is in here since ptxas takes one to fall through: at a site, it would
    /// keep the values of the next site in registers, and so on through the kernel.
    template <class V>
    GPULOG_SHARED_ static void send(const u32* entry, V message) {
        const u64 control = P::control();
        if (control == 0) return P::trap();
        const u32 active = P::active(), part = count_groups(control, failure_key(entry, message), active);
        if ((part & kWrites) == kWrites) {
            settle(message);
            SlotWriter out = describe(slot_at(control, part & kIndex), entry, message.words());
            message.encode(out);
        }
        if (finish(control, active, part)) P::trap();
    }

private:
    /// Publishes the slot, and holds a thread that is to trap until it would cut nothing short. Returns whether to
    /// trap.
    GPULOG_INLINE_ static bool finish(u64 control, u32 active, u32 part) {
        const u64 tally = tally_at(control, part & kIndex), at = slot_at(control, part & kIndex);
        P::one_at_a_time((part & kWrites) == kWrites, [&]() GPULOG_FLAT_ {
            const u64 opened = P::load(tally + ctl::kTallyOpen);
            // Without it the host could see the slot as whole before its contents.
            P::fence();
            P::store(at + slot::kWhole, opened);
            // Without it another warp could trap while that word was still on its way.
            P::fence();
            P::store(tally + ctl::kTallyWhole, opened);
        });
        const bool traps = trapping == Traps::always || P::setting(control + ctl::kOnThrow) == ctl::kOnThrowTrap;
        if (traps && (part & kWaits) != 0) {
            Writer<P>::wait_for(tally + ctl::kTallyWhole, P::load(tally + ctl::kTallyOpen));
            linger<P>(P::kLinger);
            // Mirrors land out of order, and after the trap this is all that the host will have.
            P::store(at + slot::kCount, P::load(tally + ctl::kTallyCount));
            P::fence();
        }
        // Without it a lane with nothing to write would trap ahead of its leader.
        return P::ballot(active, traps) != 0;
    }

    /// A lane's part in a failure, packed into a register: the index of a slot, and what it does there.
    static constexpr u32 kIndex = 0xff;
    /// It waits for the slot.
    static constexpr u32 kWaits = 1 << 8;
    /// It writes the slot, and then waits like any other.
    static constexpr u32 kWrites = 1 << 9 | kWaits;
    static_assert(slot::kMaxSlots - 1 <= kIndex);

    struct SlotWriter {
        u64 address;
        u32 room;

        GPULOG_INLINE_ void put(u32 word) {
            if (room == 0) return;
            P::store_word(address, word);
            address += 4;
            --room;
        }
    };

    GPULOG_INLINE_ static u64 tally_at(u64 control, u32 index) {
        return control + ctl::kTallies + index * ctl::kTallyBytes;
    }

    GPULOG_INLINE_ static u64 slot_at(u64 control, u32 index) {
        return P::wide_setting(control + ctl::kSlots) + index * slot::kSlotBytes;
    }

    /// Counts the active lanes as failed, and returns this lane's part.
    GPULOG_INLINE_ static u32 count_groups(u64 control, u64 key, u32 active) {
        // Lanes of different sites arrive together when the compiler merges their code.
        const u32 group = P::peers(active, key);
        u32 part = 0;
        P::one_at_a_time(P::rank(group) == 0, [&]() GPULOG_FLAT_ { part = count(control, key, group); });
        return part;
    }

    /// Stores all of the slot `at` but its arguments, and returns what takes those.
    GPULOG_INLINE_ static SlotWriter describe(u64 at, const u32* entry, u32 words) {
        P::store(at + slot::kLaunch, P::launch() & record::kLaunchMask);
        P::store(at + slot::kTime, P::now());
        P::store_cell(at + slot::kThread, P::warp(), P::lane());
        P::store_word(at + slot::kWords, words);
        Writer<P>::copy_entry(entry, at + slot::kEntry);
        const u32 used = u32(slot::kEntry) + Writer<P>::words_of(entry) * 4;
        return {at + used, (u32(slot::kSlotBytes) - used) / 4};
    }

    /// Adds `group` to its launch's slot for `key`, taking one if there is none. Returns this lane's part.
    GPULOG_INLINE_ static u32 count(u64 control, u64 key, u32 group) {
        // Skipping the freed slots gives each replay of a graph, which keeps its launch number, an error of its own.
        const u64 freed = P::load(P::wide_setting(control + ctl::kFile) + file::kSlotsFreed);
        u64 sequence = smaller(freed, P::load(control + ctl::kSlotsTaken));
        u32 held = 0, part = 0;
        GPULOG_ROLLED_
        for (u32 unseen = P::setting(control + ctl::kSlotMask) + 1; unseen != 0 && held < slot::kSlotsALaunch;
             --unseen) {
            const u32 index = u32(sequence) & P::setting(control + ctl::kSlotMask);
            const u64 tally = tally_at(control, index);
            // Whoever takes a slot has seen all those before it, so no failure gets two.
            if (P::load(control + ctl::kSlotsTaken) == sequence &&
                P::swap_if(control + ctl::kSlotsTaken, sequence, sequence + 1) == sequence) {
                open(control, index, key);
                P::store(tally + ctl::kTallyOpen, sequence + 1);
                add_group(control, index, group);
                return index | kWrites;
            }
            const u64 opened = Writer<P>::wait_for(tally + ctl::kTallyOpen, ++sequence);
            if (opened < sequence) break;
            if (opened != sequence || P::load(tally + ctl::kTallyLaunch) != P::launch()) continue;
            if (P::load(tally + ctl::kTallyKey) == key) {
                add_group(control, index, group);
                return index | kWaits;
            }
            if (held++ == 0) part = index | kWaits;
        }
        // No wait for a slot: the host frees them when it returns their errors, which may be after this launch.
        const u64 total = P::add(control + ctl::kUnlisted, P::count(group)) + P::count(group);
        P::store(P::wide_setting(control + ctl::kFile) + file::kUnlisted, total);
        return part;
    }

    GPULOG_INLINE_ static void open(u64 control, u32 index, u64 key) {
        const u64 tally = tally_at(control, index);
        P::store(tally + ctl::kTallyLaunch, P::launch());
        P::store(tally + ctl::kTallyKey, key);
        P::store(tally + ctl::kTallyCount, 0);
        P::store(tally + ctl::kTallyGroups, 0);
        GPULOG_ROLLED_
        for (u32 listed = 0; listed < slot::kMaxGroups; ++listed) {
            P::store_cell(slot_at(control, index) + slot::kGroups + listed * record::kCellBytes, {0, 0, 0}, 0);
        }
        // Without it this clearing could land on top of what other warps add.
        P::fence();
    }

    GPULOG_INLINE_ static void add_group(u64 control, u32 index, u32 group) {
        const u64 tally = tally_at(control, index), at = slot_at(control, index);
        P::store(at + slot::kCount, P::add(tally + ctl::kTallyCount, P::count(group)) + P::count(group));
        const u64 listed = P::add(tally + ctl::kTallyGroups, 1);
        if (listed < slot::kMaxGroups)
            P::store_cell(at + slot::kGroups + listed * record::kCellBytes, P::warp(), group);
    }
};

}  // namespace gpulog::detail
