// The hash by which a captured call finds its site. It is of the texts themselves, since an address may hold another
// by the next call. It starts from zero: ptxas would put the product of a larger constant in a constant bank.

namespace gpulog::detail {

/// Adds eight bytes to a hash. Both halves of the product are kept, or texts that differ in a few digits could collide.
GPULOG_INLINE_ u64 mix(u64 hash, u64 word) {
    const unsigned __int128 product = static_cast<unsigned __int128>(hash ^ word) * 0x9e3779b97f4a7c15;
    return u64(product) ^ u64(product >> 64);
}

/// Adds a text to a hash. It reads aligned words, whose other bytes are on the same page.
GPULOG_INLINE_ u64 mix_words(u64 hash, const char* text) {
    constexpr u64 ones = 0x0101010101010101;
    const auto read = [](const char* aligned) {
        u64 word;
        memcpy(&word, __builtin_assume_aligned(aligned, 8), 8);
        return word;
    };
    const u32 skipped = u32(reinterpret_cast<u64>(text)) % 8;
    const char* at = text - skipped;
    u64 word = read(at) | ((1ull << skipped * 8) - 1);
    hash += skipped;
    GPULOG_ROLLED_
    for (;; word = read(at += 8)) {
        // Its lowest bit is the top one of the first byte that is zero.
        const u64 zeros = (word - ones) & ~word & ones << 7;
        hash = mix(hash, word & (zeros ^ (zeros - 1)));
        if (zeros != 0) return hash;
    }
}

/// A slower hash, which reads the text's own bytes only.
GPULOG_INLINE_ u64 mix_bytes(u64 hash, const char* text) {
    GPULOG_ROLLED_
    do {
        hash = mix(hash, u8(*text));
    } while (*text++ != 0);
    return hash;
}

}  // namespace gpulog::detail
