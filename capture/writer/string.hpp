// A string of a captured call's.

namespace gpulog::detail {

/// A string, measured once: the writer stores as many words as it claimed, even if another thread changes the bytes.
struct String {
    const char* bytes;
    u32 length;

    GPULOG_EVERYWHERE_ static String measure(const char* bytes, u32 most) { return {bytes, length_of(bytes, most)}; }

    GPULOG_EVERYWHERE_ u32 kept() const { return length == types::kNullString ? 0 : smaller(length, site::kMaxString); }
    GPULOG_EVERYWHERE_ u32 words() const { return 1 + (kept() + 3) / 4; }
    template <class Out>
    GPULOG_EVERYWHERE_ void encode(Out& out) const {
        out.put(length);
        u32 word = 0;
        GPULOG_ROLLED_
        for (u32 at = 0; at < kept();) {
            word |= u32(u8(bytes[at])) << at % 4 * 8;
            if (++at % 4 == 0 || at == kept()) {
                out.put(word);
                word = 0;
            }
        }
    }
};

}  // namespace gpulog::detail
