// A wave of up to 64 lanes in lockstep, as one or two warps of 32.
//
// No lane of a wave moves while another waits, so a wait for a lane of the same wave would last until its bound.
// Whatever can wait is therefore done by one half, or by one lane, at a time.

#ifndef __CUDACC__
namespace gpulog::detail {

/// The machine `M` has a platform's memory, time and coordinates, and `wave_lane`, `wave_active`, `wave_ballot` and
/// `wave_shuffle` over all of a wave's lanes.
template <class M>
struct Wave : M {
    GPULOG_INLINE_ static u32 lane() { return M::wave_lane() % record::kLanes; }

    GPULOG_INLINE_ static u32 active() { return u32(M::wave_active() >> first()); }

    template <class Body>
    GPULOG_INLINE_ static void each_warp(Body body) {
        const u64 wave = M::wave_active();
        GPULOG_ROLLED_
        for (u64 pending = wave; pending != 0;) {
            const bool turn = first() == (u32(pending) != 0 ? 0 : record::kLanes);
            if (turn) body(u32(wave >> first()));
            // A vote, which the compiler can't see through: it would otherwise fold the two turns into one.
            pending &= ~M::wave_ballot(wave, turn);
        }
    }

    template <class Body>
    GPULOG_INLINE_ static void one_at_a_time(bool wanted, Body body) {
        const u64 wave = M::wave_active();
        GPULOG_ROLLED_
        for (u64 pending = M::wave_ballot(wave, wanted); pending != 0;) {
            const bool turn = M::wave_lane() == u32(__builtin_ctzll(pending));
            if (turn) body();
            // As above.
            pending &= ~M::wave_ballot(wave, turn);
        }
    }

    template <class T>
    GPULOG_INLINE_ static T broadcast(u32 lanes, T value, u32 from) {
        return T(M::wave_shuffle(u64(lanes) << first(), value, first() + from));
    }

    GPULOG_INLINE_ static u32 ballot(u32 lanes, bool vote) {
        return u32(M::wave_ballot(u64(lanes) << first(), vote) >> first()) & lanes;
    }

    GPULOG_INLINE_ static void rejoin(u32) {}

    GPULOG_INLINE_ static u32 zero_after(u32) { return 0; }

    GPULOG_INLINE_ static u32 peers(u32 lanes, u64 key) {
        u32 same = 0;
        GPULOG_ROLLED_
        for (u32 pending = lanes; pending != 0;) {
            const bool member = broadcast(lanes, key, leader(pending)) == key;
            const u32 found = ballot(lanes, member);
            same = member ? found : same;
            pending &= ~found;
        }
        return same;
    }

    GPULOG_INLINE_ static u32 count(u32 lanes) { return u32(__builtin_popcount(lanes)); }

    GPULOG_INLINE_ static u32 leader(u32 lanes) { return u32(__builtin_ctz(lanes)); }

    GPULOG_INLINE_ static u32 rank(u32 lanes) { return count(lanes & ((1u << lane()) - 1)); }

private:
    /// The place in the wave of this half's first lane.
    GPULOG_INLINE_ static u32 first() { return M::wave_lane() & record::kLanes; }
};

}  // namespace gpulog::detail
#endif
