// The kernel of `--nans`. It reads an operator's results once. Only if one has a NaN, an infinity or a huge number does
// it read the inputs too, and write what it has found to the ring file. capture/nans/src/scanner.rs is the host's side.
//
// `GPULOG_BLESS=1 cargo test -p gpulog-capture-tests generated` writes its PTX to ../nans/device/scan.ptx.

#include "tensor.hpp"

using gpulog::tensor::u32;
using gpulog::tensor::u64;

constexpr u32 kThreads = 256, kAllLanes = ~0u;
/// One lane publishes each.
constexpr u32 kMaxOperands = 32;
/// The loads of 16 bytes that a thread has in flight. A block's loads are a *chunk*.
constexpr u32 kLoads = 4;
constexpr u32 kQueueEntries = 8192, kScratches = 4096;

/// Which bits of a floating-point type are no number.
enum class Encoding : unsigned char { kIeee, kLargestIsNan, kNegativeZeroIsNan };

struct Operand {
    gpulog::tensor::Layout<4> layout;
    u64 count;
    /// The chunks of earlier operands, so that small tensors go to different blocks.
    u32 first_chunk;
    unsigned char mantissa_bits;
    Encoding encoding;
    /// Whether the elements can be read 16 aligned bytes at a time, but for the last few.
    bool is_vectorized;
    /// Whether a zero is worth a finding, as in a divisor.
    bool wants_zeros;
};

struct Scan {
    /// The host's number for this launch.
    u64 id;
    struct Finding* queue;
    /// Launches that can run at the same time have different ones.
    unsigned short scratch;
    /// The parts into which the inputs are split, for the blocks that come to read them.
    unsigned short input_shares;
    /// The first operands are always read. The others are the inputs.
    unsigned char results, operands;
    /// Whether the first operand gets a finding in any case, so that the host learns how far the stream has come.
    bool announces;
    Operand operand[kMaxOperands];
};

/// What some elements of an operand hold. A position is stored inverted, so that zero stands for none.
struct Counts {
    u64 nans, computed_nans, infinities, huge, zeros, first_nan, first_infinity;
};

struct alignas(64) Finding {
    /// Its position in the queue plus one, stored last.
    u64 sequence;
    u64 id;
    unsigned short operand;
    bool is_last, has_zero;
    /// It saturates.
    u32 huge;
    u64 nans, computed_nans, infinities, first_nan, first_infinity;
};

/// All zeros between launches.
struct Scratch {
    u32 has_found, next_share, blocks_done;
    Counts counts[kMaxOperands];
};

static_assert(sizeof(Operand) == 96 && sizeof(Scan) == 24 + 96 * kMaxOperands && sizeof(Finding) == 64);

extern "C" {
/// The host sets it after its report, for the scans that are part of a graph.
__device__ u64 gpulog_scan_stop;
__device__ u64 gpulog_scan_head;
__device__ Scratch gpulog_scan_scratch[kScratches];
}

/// Classifies all elements of a 64-bit word at once. A result has the sign bit of each element for which it is true.
struct Format {
    /// The lowest bit and the sign bit of each element.
    u64 ones, signs;
    /// Added to an element's magnitude, these carry into its sign bit.
    u64 if_huge, if_not_finite, if_nan;
    u32 log_bits;
    bool is_negative_zero_nan;

    __device__ __forceinline__ explicit Format(const Operand& operand) {
        const u32 bytes = operand.layout.element_bytes;
        log_bits = 34 - __clz(bytes);
        ones = bytes == 1 ? 0x0101010101010101 : bytes == 2 ? 0x0001000100010001 : bytes == 4 ? 0x100000001 : 1;
        signs = ones << (8 * bytes - 1);
        is_negative_zero_nan = operand.encoding == Encoding::kNegativeZeroIsNan;
        if_not_finite = operand.encoding == Encoding::kIeee ? ones << operand.mantissa_bits : ones;
        if_nan = operand.encoding == Encoding::kIeee ? if_not_finite - ones : ones;
        // As `Format::least_huge` on the host.
        if_huge = bytes == 1 ? if_not_finite : operand.mantissa_bits == 10 ? ones << 11 : signs >> 2;
    }

    __device__ __forceinline__ u64 carries(u64 word, u64 addend) const { return ((word & ~signs) + addend) & signs; }

    /// Adds a word of `elements` elements, the first of which has this index.
    __device__ __forceinline__ void count(u64 word, u32 elements, u64 index, Counts& counts) const {
        const u64 present = ~0ull >> (64 - (elements << log_bits));
        u64 zeros = ~carries(word, signs - ones) & signs & present;
        const u64 nans = is_negative_zero_nan ? zeros & word : carries(word, if_nan);
        const u64 infinities = is_negative_zero_nan ? 0 : carries(word, if_not_finite) & ~nans;
        counts.zeros |= zeros & ~nans;
        const u64 huge = is_negative_zero_nan ? 0 : carries(word, if_huge) & ~(nans | infinities);
        if ((nans | infinities | huge) == 0) return;
        counts.huge += __popcll(huge);
        counts.nans += __popcll(nans), counts.infinities += __popcll(infinities);
        // A GPU's arithmetic gives the NaN that has every bit but the sign.
        counts.computed_nans += __popcll(carries(word, ones) & nans & ~word);
        if (nans) counts.first_nan = max(counts.first_nan, ~(index + ((__ffsll(nans) - 1) >> log_bits)));
        if (infinities) {
            counts.first_infinity = max(counts.first_infinity, ~(index + ((__ffsll(infinities) - 1) >> log_bits)));
        }
    }
};

static __device__ __forceinline__ ulonglong2 load(u64 address) {
    ulonglong2 words;
    asm volatile("ld.global.v2.u64 {%0, %1}, [%2];" : "=l"(words.x), "=l"(words.y) : "l"(address));
    return words;
}

/// Reads the vectors of every `shares`-th chunk. Returns the number of elements that all vectors have.
static __device__ __forceinline__ u64 read_vectors(const Operand& operand, const Format& format, u32 share, u32 shares,
                                                   Counts& counts) {
    const u32 log_elements = 7 - format.log_bits, per_word = 1u << (log_elements - 1);
    const u64 vectors = operand.count >> log_elements;
    const bool has_shortcut = operand.layout.rank == 1 && !operand.wants_zeros && !format.is_negative_zero_nan;
    for (u64 first = u64{share} * kLoads * kThreads + threadIdx.x; first < vectors;
         first += u64{shares} * kLoads * kThreads) {
        if (has_shortcut) {
            ulonglong2 words[kLoads];
#pragma unroll
            for (u32 at = 0; at < kLoads; ++at) {
                const u64 vector = first + at * kThreads;
                words[at] = vector < vectors ? load(operand.layout.address + 16 * vector) : ulonglong2{};
            }
            u64 unusual = 0;
#pragma unroll
            for (const ulonglong2& two : words) {
                unusual |= format.carries(two.x, format.if_huge) | format.carries(two.y, format.if_huge);
            }
            if (unusual == 0) continue;
        }
#pragma unroll 1
        for (u64 vector = first; vector < min(vectors, first + kLoads * kThreads); vector += kThreads) {
            const u64 index = vector << log_elements;
            const ulonglong2 words = load(operand.layout.address_of(index));
            format.count(words.x, per_word, index, counts);
            format.count(words.y, per_word, index + per_word, counts);
        }
    }
    return vectors << log_elements;
}

/// Adds a warp's counts to the launch's. Returns whether this warp has met anything.
static __device__ __forceinline__ bool add(Counts counts, bool wants_zeros, Counts& total) {
    if (wants_zeros && __any_sync(kAllLanes, counts.zeros != 0)) total.zeros = 1;
    if (!__any_sync(kAllLanes, (counts.nans | counts.infinities | counts.huge) != 0)) return false;
#pragma unroll 1
    for (u32 distance = 16; distance > 0; distance /= 2) {
        const auto other = [&](u64 value) { return __shfl_xor_sync(kAllLanes, value, distance); };
        counts.nans += other(counts.nans), counts.computed_nans += other(counts.computed_nans);
        counts.infinities += other(counts.infinities), counts.huge += other(counts.huge);
        counts.first_nan = max(counts.first_nan, other(counts.first_nan));
        counts.first_infinity = max(counts.first_infinity, other(counts.first_infinity));
    }
    if (threadIdx.x % 32 == 0) {
        atomicAdd(&total.nans, counts.nans), atomicAdd(&total.computed_nans, counts.computed_nans);
        atomicAdd(&total.infinities, counts.infinities), atomicAdd(&total.huge, counts.huge);
        atomicMax(&total.first_nan, counts.first_nan), atomicMax(&total.first_infinity, counts.first_infinity);
    }
    return true;
}

/// Reads one of `shares` parts of an operand. Returns whether this warp has met a NaN, an infinity or a huge number.
static __device__ __forceinline__ bool read(const Operand& operand, u32 share, u32 shares, Counts& total) {
    share = (share + shares - operand.first_chunk % shares) % shares;
    if (u64{share} * kThreads >= operand.count) return false;
    const Format format(operand);
    Counts counts{};
    const u64 done = operand.is_vectorized ? read_vectors(operand, format, share, shares, counts) : 0;
#pragma unroll 1
    for (u64 index = done + u64{share} * kThreads + threadIdx.x; index < operand.count; index += shares * kThreads) {
        format.count(operand.layout.bits_of(index), 1, index, counts);
    }
    return add(counts, operand.wants_zeros, total);
}

/// The first warp of the last block writes a finding for each operand that has anything, and clears the scratch.
static __device__ __forceinline__ void publish(const Scan& scan, Scratch& scratch) {
    const u32 lane = threadIdx.x;
    volatile Counts& total = scratch.counts[lane];
    const Counts counts{total.nans,  total.computed_nans, total.infinities,    total.huge,
                        total.zeros, total.first_nan,     total.first_infinity};
    scratch.counts[lane] = {};
    const bool has_any =
        (counts.nans | counts.infinities | counts.huge | counts.zeros) != 0 || (scan.announces && lane == 0);
    const u32 writers = __ballot_sync(kAllLanes, has_any);
    u64 position = lane == 0 ? atomicAdd(&gpulog_scan_head, __popc(writers)) : 0;
    position = __shfl_sync(kAllLanes, position, 0) + __popc(writers & ((1u << lane) - 1));
    if (lane == 0) scratch.has_found = scratch.next_share = 0;
    if (!has_any) return;

    // A reader that is a lap behind must not take a mix of two findings for the older one.
    Finding& finding = scan.queue[position % kQueueEntries];
    *static_cast<volatile u64*>(&finding.sequence) = 0;
    __threadfence_system();
    finding.id = scan.id, finding.operand = lane, finding.is_last = writers >> lane == 1;
    finding.has_zero = counts.zeros != 0, finding.huge = u32(min(counts.huge, u64{~0u}));
    finding.nans = counts.nans, finding.computed_nans = counts.computed_nans, finding.infinities = counts.infinities;
    finding.first_nan = ~counts.first_nan, finding.first_infinity = ~counts.first_infinity;
    __threadfence_system();
    *static_cast<volatile u64*>(&finding.sequence) = position + 1;
}

extern "C" __global__ __launch_bounds__(kThreads, 4) void gpulog_nan_scan(const Scan scan) {
    if (gpulog_scan_stop) return;
    Scratch& scratch = gpulog_scan_scratch[scan.scratch];
    volatile u32& has_found = scratch.has_found;
    __shared__ u32 next_share;

    // A block reads its share of the results. If anything has been found by then, it reads shares of the inputs until
    // none is left. So a block that finds something sees to it that all are read, and no block waits for another.
    u32 share = blockIdx.x, shares = gridDim.x, begin = 0, end = scan.results;
    while (share < shares) {
#pragma unroll 1
        for (u32 at = begin; at < end; ++at) {
            if (read(scan.operand[at], share, shares, scratch.counts[at])) has_found = 1;
        }
        __syncthreads();
        begin = scan.results, end = scan.operands, shares = scan.input_shares;
        if (threadIdx.x == 0) next_share = has_found ? atomicAdd(&scratch.next_share, 1) : shares;
        __syncthreads();
        share = next_share;
    }

    if (threadIdx.x >= 32) return;
    bool must_publish = false;
    if (threadIdx.x == 0) {
        // The first fence releases this block's counts, and the second acquires those of all blocks.
        __threadfence();
        const bool is_last = atomicInc(&scratch.blocks_done, gridDim.x - 1) == gridDim.x - 1;
        if (is_last) __threadfence();
        must_publish = is_last && (has_found || scan.announces);
    }
    if (__any_sync(kAllLanes, must_publish)) publish(scan, scratch);
}
