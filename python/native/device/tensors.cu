// The kernels of `log_tensor` and `assert_finite`. Each call launches `gpulog_scan_tensor`, and then one block that
// joins the results. ../src/logged/gpu.rs has the same structs, and message.rs beside it describes the message.
//
// `GPULOG_BLESS=1 cargo test -p gpulog-capture-tests generated` writes tensors.ptx, which the user's driver compiles.

// clang-format off
#include <gpulog/device/compiler.hpp>
#include <gpulog/device/protocol.hpp>
#include <gpulog/device/message.hpp>
#include <gpulog/device/plan.hpp>
#include <gpulog/device/arguments.hpp>
#include <gpulog/device/format.hpp>
#include <gpulog/device/shown.hpp>
#include <gpulog/device/converted.hpp>
#include <gpulog/device/composites.hpp>
#include <gpulog/device/choice.hpp>
#include <gpulog/device/braces.hpp>
#include <gpulog/device/refusals.hpp>
#include <gpulog/device/site.hpp>
#include <gpulog/device/writer.hpp>
#include <gpulog/device/symbols.hpp>
#include <gpulog/device/nvidia.hpp>
#include "../../../capture/scan/tensor.hpp"
// clang-format on

using namespace gpulog::detail;

constexpr u32 kThreads = 256, kMaxBlocks = 1024, kMaxRank = 64, kValueWords = 16384;

/// How an element becomes a number of 32 or 64 bits.
enum class Widening : u32 {
    none,
    boolean,
    int8,
    int16,
    float16,
    bfloat16,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
    float8_e8m0fnu,
};

/// The type of such a number.
struct Widened {
    u32 words, is_signed, is_float;

    __device__ u64 sign() const { return words == 1 ? 1ull << 31 : 1ull << 63; }
    __device__ u64 infinity() const { return words == 1 ? 0x7f800000 : 0x7ffull << 52; }

    /// Keys compare as their numbers do. In floats, the least and the greatest key stand for NaNs.
    __device__ u64 key_of(u64 bits) const { return bits ^ flipped_bits((bits & sign()) != 0); }
    __device__ u64 bits_of(u64 key) const { return key ^ flipped_bits((key & sign()) == 0); }

private:
    __device__ u64 flipped_bits(bool is_negative) const {
        return is_float && is_negative ? 2 * sign() - 1 : is_signed ? sign() : 0;
    }
};

/// What some elements have.
struct Totals {
    static constexpr u32 kNan = 0, kInfinity = 1, kMinusInfinity = 2, kIndexShift = 2;

    /// The keys of those that are no NaN.
    u64 least, most;
    u64 nans, infinities;
    /// The index of the first that is not finite, above what that element is.
    u64 first;

    __device__ static Totals none() { return {~0ull, 0, 0, 0, ~0ull}; }

    __device__ void add(const Totals& other) {
        least = min(least, other.least), most = max(most, other.most), first = min(first, other.first);
        nans += other.nans, infinities += other.infinities;
    }

    __device__ void add_element(u64 index, u64 bits, Widened type) {
        const u64 magnitude = bits & (type.sign() - 1), key = type.key_of(bits), place = index << kIndexShift;
        if (!type.is_float || magnitude < type.infinity()) return add({key, key, 0, 0, ~0ull});
        if (magnitude > type.infinity()) return add({~0ull, 0, 1, 0, place | kNan});
        add({key, key, 0, 1, place | (bits == magnitude ? kInfinity : kMinusInfinity)});
    }
};

/// One call's own memory. It may start with any contents.
struct Scratch {
    Totals of_block[kMaxBlocks];
    /// The first elements, widened; or the text of an assertion.
    u32 values[kValueWords];
};

struct Scan {
    gpulog::tensor::Layout<kMaxRank> layout;
    Scratch* scratch;
    u64 elements;
    Widened type;
    Widening widening;
    /// How many elements go to `values`.
    u64 kept;
};

struct Log {
    Scratch* scratch;
    Widened type;
    u32 blocks, kept, label_words;
    u32 kernel_entry[16], message_entry[64];
    /// The message's arguments that the host knows.
    u32 label[200];
};

struct Check {
    Scratch* scratch;
    u64 elements;
    u32 blocks, rank;
    u64 shape[kMaxRank];
    /// The start of the assertion's text.
    char label[640];
};

static_assert(sizeof(Scratch) == 106496 && sizeof(Scan) == 1080 && sizeof(Log) == 1152 && sizeof(Check) == 1176);

static __device__ u64 widen(u64 bits, Widening widening) {
    using namespace gpulog::tensor;
    switch (widening) {
    case Widening::boolean: return bits != 0;
    case Widening::int8: return unsigned(static_cast<signed char>(bits));
    case Widening::int16: return unsigned(short(bits));
    case Widening::float16: return __float_as_uint(from_float16(bits));
    case Widening::bfloat16: return __float_as_uint(from_bfloat16(bits));
    case Widening::float8_e4m3fn: return __float_as_uint(from_float8_e4m3fn(bits));
    case Widening::float8_e4m3fnuz: return __float_as_uint(from_float8_e4m3fnuz(bits));
    case Widening::float8_e5m2: return __float_as_uint(from_float8_e5m2(bits));
    case Widening::float8_e5m2fnuz: return __float_as_uint(from_float8_e5m2fnuz(bits));
    case Widening::float8_e8m0fnu: return __float_as_uint(from_float8_e8m0fnu(bits));
    default: return bits;
    }
}

/// The totals of all threads of the block, each of which must call this.
static __device__ Totals join_threads(Totals own) {
    __shared__ Totals of_thread[kThreads];
    of_thread[threadIdx.x] = own;
    __syncthreads();
#pragma unroll 1
    for (u32 half = kThreads / 2; half != 0; half /= 2) {
        if (threadIdx.x < half) of_thread[threadIdx.x].add(of_thread[threadIdx.x + half]);
        __syncthreads();
    }
    return of_thread[0];
}

/// The same for all blocks of the scan.
static __device__ Totals join_blocks(const Scratch* scratch, u32 blocks) {
    Totals own = Totals::none();
#pragma unroll 1
    for (u32 block = threadIdx.x; block < blocks; block += kThreads) own.add(scratch->of_block[block]);
    return join_threads(own);
}

/// A message for which one thread claims the space, and whose cells its whole block then stores. One thread alone would
/// take 0.6 ms for the longest. It lies in shared memory.
struct BlockMessage {
    using CellWriter = Writer<Gpu>::CellWriter;

    /// The label, and then the extremes and the counts.
    u32 arguments[sizeof(Log::label) / 4 + 9];
    u32 argument_words, value_words;
    /// False if the message is filtered out or lost.
    bool is_claimed;
    alignas(CellWriter) char first_cell[sizeof(CellWriter)];

    __device__ void put(u64 bits, u32 words) {
        arguments[argument_words++] = u32(bits);
        if (words == 2) arguments[argument_words++] = u32(bits >> 32);
    }

    __device__ u32 words() const { return argument_words + value_words; }

    /// What the writer is given. It stores nothing, and only notes where the cells go.
    struct Claim {
        BlockMessage* message;

        __device__ u32 words() const { return message->words(); }
        __device__ void encode(const CellWriter& out) const {
            new (message->first_cell) CellWriter(out);
            message->is_claimed = true;
        }
    };

    /// Stores this thread's share of the cells.
    __device__ void store(const u32* values) const {
#pragma unroll 1
        for (u32 cell = threadIdx.x; cell * record::kCellWords < words(); cell += kThreads) {
            CellWriter out = *reinterpret_cast<const CellWriter*>(first_cell);
            out.skip(cell);
            for (u32 at = cell * record::kCellWords; at < (cell + 1) * record::kCellWords; ++at) {
                out.put(at < argument_words ? arguments[at] : at < words() ? values[at - argument_words] : 0);
            }
        }
    }
};

/// Appends to a C string.
struct Text {
    char* end;

    __device__ void add(const char* text) {
#pragma unroll 1
        while ((*end = *text++) != 0) ++end;
    }

    __device__ void add(u64 number) {
        u64 place = 1;
#pragma unroll 1
        while (number / place >= 10) place *= 10;
#pragma unroll 1
        for (; place != 0; place /= 10) *end++ = char('0' + number / place % 10);
        *end = 0;
    }
};

extern "C" {

__device__ void __assertfail(const char*, const char*, unsigned, const char*, size_t);

__global__ void __launch_bounds__(kThreads) gpulog_scan_tensor(const Scan scan) {
    Totals own = Totals::none();
#pragma unroll 1
    for (u64 index = blockIdx.x * kThreads + threadIdx.x; index < scan.elements; index += gridDim.x * kThreads) {
        const u64 bits = widen(scan.layout.bits_of(index), scan.widening);
        own.add_element(index, bits, scan.type);
        if (index < scan.kept) {
            u32* const value = scan.scratch->values + index * scan.type.words;
            value[0] = u32(bits);
            if (scan.type.words == 2) value[1] = u32(bits >> 32);
        }
    }
    const Totals totals = join_threads(own);
    if (threadIdx.x == 0) scan.scratch->of_block[blockIdx.x] = totals;
}

__global__ void __launch_bounds__(kThreads) gpulog_log_tensor(const Log log) {
    __shared__ u32 kernel_entry[sizeof log.kernel_entry / 4], message_entry[sizeof log.message_entry / 4];
    __shared__ BlockMessage message;
    const u64 control = Gpu::control();
    if (control == 0 || gpulog_gate.level < site::kLevelInfo) return;
    if (!Gpu::is_block_within(gpulog_gate.first_block, gpulog_gate.end_block)) return;

    const u32 thread = threadIdx.x;
    if (thread < sizeof kernel_entry / 4) kernel_entry[thread] = log.kernel_entry[thread];
    if (thread < sizeof message_entry / 4) message_entry[thread] = log.message_entry[thread];
    if (thread < log.label_words) message.arguments[thread] = log.label[thread];
    const Totals totals = join_blocks(log.scratch, log.blocks);
    if (thread == 0) {
        message.argument_words = log.label_words;
        message.put(log.type.bits_of(totals.least), log.type.words);
        message.put(log.type.bits_of(totals.most), log.type.words);
        message.put(totals.nans, 2);
        message.put(totals.infinities, 2);
        // A small ring gets fewer values, so that the summary is not lost with them.
        const u32 room = (Gpu::setting(control + ctl::kMaxRecord) - record::kHeaderCells) * record::kCellWords;
        const u32 taken = message.argument_words + 1;
        const u32 kept = room > taken ? min(log.kept, (room - taken) / log.type.words) : 0;
        message.put(kept, 1);
        message.value_words = kept * log.type.words;
        message.is_claimed = false;
        Writer<Gpu>::mark(kernel_entry);
        Writer<Gpu>::send(message_entry, BlockMessage::Claim{&message});
    }
    __syncthreads();
    if (message.is_claimed) message.store(log.scratch->values);
}

__global__ void __launch_bounds__(kThreads) gpulog_assert_finite(const Check check) {
    const Totals totals = join_blocks(check.scratch, check.blocks);
    if (threadIdx.x != 0 || totals.nans + totals.infinities == 0) return;
    char* const start = reinterpret_cast<char*>(check.scratch->values);
    Text text{start};
#pragma unroll 1
    for (u32 at = 0; check.label[at] != 0; ++at) *text.end++ = check.label[at];
    text.add(totals.nans + totals.infinities);
    text.add(" of ");
    text.add(check.elements);
    text.add(" elements; the first is ");
    const u32 what = totals.first % (1 << Totals::kIndexShift);
    text.add(what == Totals::kNan ? "NaN" : what == Totals::kInfinity ? "inf" : "-inf");
    text.add(" at [");
    u64 within = check.elements;
#pragma unroll 1
    for (u32 dimension = 0; dimension < check.rank; ++dimension) {
        within /= check.shape[dimension];
        if (dimension != 0) text.add(", ");
        text.add((totals.first >> Totals::kIndexShift) / within % check.shape[dimension]);
    }
    text.add("]");
    // The vendor's function, so that the shim treats the failure as it does any other assertion's.
    __assertfail(start, __FILE__, __LINE__, "gpulog.assert_finite", 1);
}
}
