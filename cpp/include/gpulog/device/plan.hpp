// What checking a format against its arguments finds, while compiling.

namespace gpulog::detail {

/// Constant text, which need not end with a zero byte.
struct Chars {
    const char* bytes;
    u32 length;
};

enum class Fault : u8 {
    none,
    zero_byte,
    conversion,
    writes,
    wide_string,
    modifier,
    too_wide,
    too_few,
    too_many,
    type,
    star,
    numbering,
    past_limit,
    brace,
    letter,
    precision,
    count,
    not_shown,
    too_deep,
};

/// How a format uses an argument.
struct Use {
    bool taken = false, as_string = false, as_pointer = false;
    /// The most bytes that are read of a string: a constant, or the value of argument `most_from - 1`.
    u32 most = 0, most_from = 0;
};

struct Plan {
    Fault fault = Fault::none;
    /// The argument that is at fault, from one; or zero.
    u32 culprit = 0;
    bool numbered = false;
    Use uses[site::kMaxArgs] = {};
};

constexpr u32 kUnbounded = types::kNullString - 1;

/// The steps that the checks of both syntaxes share.
class Checker {
protected:
    Chars format_;
    u32 count_, at_ = 0, next_ = 0;
    Plan plan_;

    GPULOG_ANYWHERE_ constexpr Checker(Chars format, u32 count) : format_(format), count_(count) {}

    /// The place of `wanted` in `set`, plus one; or zero.
    GPULOG_ANYWHERE_ static constexpr u32 find(const char* set, char wanted) {
        for (u32 at = 0; set[at] != 0; ++at) {
            if (set[at] == wanted) return at + 1;
        }
        return 0;
    }

    GPULOG_ANYWHERE_ constexpr void refuse_if(bool wrong, Fault fault, u32 culprit = 0) {
        if (!wrong || plan_.fault != Fault::none) return;
        plan_.fault = fault;
        plan_.culprit = culprit;
    }

    GPULOG_ANYWHERE_ static constexpr bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

    GPULOG_ANYWHERE_ constexpr bool goes_on() const { return at_ < format_.length && plan_.fault == Fault::none; }

    GPULOG_ANYWHERE_ constexpr char peek(u32 ahead = 0) const {
        return at_ + ahead < format_.length ? format_.bytes[at_ + ahead] : '\0';
    }

    GPULOG_ANYWHERE_ constexpr char take_byte() {
        refuse_if(peek() == 0, Fault::zero_byte);
        return format_.bytes[at_++];
    }

    GPULOG_ANYWHERE_ constexpr bool eat_any(const char* set) { return find(set, peek()) != 0 && ++at_ != 0; }

    GPULOG_ANYWHERE_ constexpr bool eat(char wanted) { return peek() == wanted && ++at_ != 0; }

    GPULOG_ANYWHERE_ constexpr u32 number() {
        u32 value = 0;
        for (; is_digit(peek()); ++at_) value = smaller(value * 10 + u32(peek() - '0'), 1u << 16);
        refuse_if(value >> 16 != 0, Fault::too_wide);
        return value;
    }

    /// The index of the argument at `position`, from one, or, with zero, of the next. It means nothing after a fault.
    GPULOG_ANYWHERE_ constexpr u32 take(u32 position) {
        plan_.numbered |= position != 0;
        const u32 index = position != 0 ? position - 1 : next_++;
        refuse_if(plan_.numbered && next_ != 0, Fault::numbering);
        refuse_if(index >= count_, Fault::too_few);
        if (index >= count_) return 0;
        plan_.uses[index].taken = true;
        return index;
    }

    GPULOG_ANYWHERE_ constexpr Plan finish() {
        for (u32 index = 0; index < count_; ++index) refuse_if(!plan_.uses[index].taken, Fault::too_many, index + 1);
        return plan_;
    }
};

}  // namespace gpulog::detail
