// Reading a format of the vendor's `printf` on the device. protocol/src/vendor_format.rs has the grammar.

namespace gpulog::detail {

/// Goes through a format's arguments.
class Scanner {
public:
    /// In place of a type: there are no more.
    static constexpr u32 kEnd = 0;
    /// In place of a type: only the vendor's own `printf` gives the vendor's bytes for this format.
    static constexpr u32 kOdd = 0xff;
    /// The type of a `*`, with the code of an `i32` in its low byte.
    static constexpr u32 kWidth = 0x100 | types::kTypeI32;

    GPULOG_INLINE_ explicit Scanner(const char* format) : next_(format) {}

    /// The next argument's type.
    GPULOG_INLINE_ u32 next() {
        if (const u32 value = behind_width_) return behind_width_ = 0, value;
        GPULOG_ROLLED_
        while (*next_ != 0 && taken_ != capture::kMaxArgs) {
            if (*next_++ != '%') continue;
            if (*next_ == '%') {
                ++next_;
            } else if (const u32 type = conversion()) {
                return type;
            } else {
                // The vendor hands such text to the host's `printf`, with the next conversion's argument.
                misleads_ |= !means_nothing_to_c(u8(*next_));
            }
        }
        return kEnd;
    }

private:
    const char* next_;
    u32 taken_ = 0;
    /// The value's type, between a `*` and it.
    u32 behind_width_ = 0;
    bool misleads_ = false;

    GPULOG_INLINE_ static bool is_digit(u32 byte) { return byte - '0' < 10; }

    /// `set` has a bit for each of the 32 bytes from `first` on.
    GPULOG_INLINE_ static bool is_in(u32 byte, u32 first, u32 set) {
        return byte - first < 32 && (set >> (byte - first) & 1) != 0;
    }

    GPULOG_ANYWHERE_ static constexpr u32 set_of(const char* bytes) {
        return *bytes == 0 ? 0 : 1u << *bytes % 32 | set_of(bytes + 1);
    }

    /// Whether C's `printf` shows a `%` and this byte as they are.
    GPULOG_INLINE_ static bool means_nothing_to_c(u32 byte) {
        constexpr u32 parts = set_of(" #$'*+-.0123456789"), unused = set_of("krvy");
        return (byte | 0x20) - 'a' < 26 ? is_in(byte, '`', unused) : !is_in(byte, ' ', parts);
    }

    /// Steps over digits, and returns whether they are within what a reader takes.
    GPULOG_INLINE_ static bool skip_number(const char*& at) {
        u32 value = 0;
        GPULOG_ROLLED_
        for (; is_digit(u8(*at)); ++at) value = smaller(value * 10 + (*at - '0'), capture::kMaxWidth + 1);
        return value <= capture::kMaxWidth;
    }

    /// `longs` counts the `l`s. Where a size does not suit its letter, the vendor's two halves disagree.
    GPULOG_INLINE_ static u32 type_of(u32 letter, u32 longs, bool is_short) {
        constexpr u32 signed_letters = set_of("di"), unsigned_letters = set_of("oux"), reals = set_of("aefg");
        const bool sized = longs != 0 || is_short;
        if (is_in(letter, '`', signed_letters)) return longs != 0 ? types::kTypeI64 : types::kTypeI32;
        if (is_in(letter, '`', unsigned_letters) || letter == 'X') {
            return longs != 0 ? types::kTypeU64 : types::kTypeU32;
        }
        if (is_in(letter | 0x20, '`', reals)) return longs == 2 || is_short ? kOdd : types::kTypeF64;
        if (letter == 'c') return sized ? kOdd : types::kTypeI32;
        if (letter == 's') return sized ? kOdd : types::kTypeCStr;
        if (letter == 'p') return sized ? kOdd : types::kTypePointer;
        return kEnd;
    }

    /// Steps over the conversion behind a `%`, and returns its first type; `kEnd` if there is none.
    GPULOG_INLINE_ u32 conversion() {
        constexpr u32 flags = set_of("-+ #0");
        const char* at = next_;
        GPULOG_ROLLED_
        while (is_in(u8(*at), ' ', flags)) ++at;
        const bool has_star = *at == '*';
        bool fits = has_star ? (++at, true) : skip_number(at);
        if (*at == '.') fits &= skip_number(++at);
        const bool is_short = *at == 'h';
        const u32 longs = *at != 'l' ? 0 : at[1] != 'l' ? 1 : 2;
        at += longs + is_short;
        const u32 type = type_of(u8(*at), longs, is_short);
        if (type == kEnd) return kEnd;
        next_ = at + 1;
        taken_ += has_star ? 2 : 1;
        if (type == kOdd || !fits || misleads_ || taken_ > capture::kMaxArgs) return kOdd;
        return has_star ? (behind_width_ = type, kWidth) : type;
    }
};

/// What a format says of its arguments. Each mask has a bit for each.
struct Layout {
    /// Those of eight bytes, strings among them; the strings; and the widths.
    u32 wide, strings, widths;
    u32 count;
    bool is_odd;

    GPULOG_INLINE_ static Layout of(const char* format) {
        Layout layout{};
        Scanner scanner(format);
        GPULOG_ROLLED_
        for (u32 type; (type = scanner.next()) != Scanner::kEnd; ++layout.count) {
            if (type == Scanner::kOdd) return {0, 0, 0, 0, true};
            const bool narrow = u8(type) == types::kTypeI32 || type == types::kTypeU32;
            layout.wide |= u32(!narrow) << layout.count;
            layout.strings |= u32(type == types::kTypeCStr) << layout.count;
            layout.widths |= u32(type == Scanner::kWidth) << layout.count;
        }
        return layout;
    }
};

}  // namespace gpulog::detail
