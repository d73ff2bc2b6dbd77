// The arguments of a captured `printf`, as a value that the writer takes.

namespace gpulog::detail {

/// A buffer of promoted arguments, each aligned to its size.
class Buffer {
public:
    GPULOG_INLINE_ explicit Buffer(const u32* words) : words_(words) {}

    GPULOG_INLINE_ u32 narrow() { return words_[at_++]; }

    GPULOG_INLINE_ u64 wide() {
        at_ += at_ % 2 + 2;
        return u64(words_[at_ - 1]) << 32 | words_[at_ - 2];
    }

    /// Reads one byte more than a message holds, at the most.
    GPULOG_INLINE_ String string() {
        return String::measure(reinterpret_cast<const char*>(wide()), site::kMaxString + 1);
    }

private:
    const u32* words_;
    u32 at_ = 0;
};

/// All of a message.
struct Promoted {
    /// The format, if the message brings it along.
    const char* own_format;
    const u32* arguments;
    u32 wide, strings, count;
    u32 size;

    /// Sets `size`. Returns whether the strings and the `widths` are within what a reader takes.
    GPULOG_INLINE_ bool measure(u32 widths) {
        bool fits = true;
        const auto add = [&](String text) {
            fits &= text.length != site::kMaxString + 1;
            size += text.words();
        };
        if (own_format) add(String::measure(own_format, site::kMaxString + 1));
        Buffer buffer(arguments);
        GPULOG_ROLLED_
        for (u32 index = 0; index < count; ++index) {
            if (strings >> index & 1) {
                add(buffer.string());
            } else if (wide >> index & 1) {
                buffer.wide();
                size += 2;
            } else {
                const bool is_modest = buffer.narrow() + capture::kMaxWidth <= 2 * capture::kMaxWidth;
                fits &= is_modest || (widths >> index & 1) == 0;
                size += 1;
            }
        }
        return fits;
    }

    GPULOG_INLINE_ u32 words() const { return size; }

    /// Gives `out` as many words as were claimed, even if another thread has changed a string since.
    template <class Out>
    GPULOG_INLINE_ void encode(Out& out) const {
        Bounded<Out> bounded{out, size};
        if (own_format) String::measure(own_format, site::kMaxString).encode(bounded);
        Buffer buffer(arguments);
        GPULOG_ROLLED_
        for (u32 index = 0; index < count; ++index) {
            if (strings >> index & 1) {
                buffer.string().encode(bounded);
            } else if (wide >> index & 1) {
                const u64 bits = buffer.wide();
                bounded.put(u32(bits)), bounded.put(u32(bits >> 32));
            } else {
                bounded.put(buffer.narrow());
            }
        }
        GPULOG_ROLLED_
        while (bounded.room != 0) bounded.put(0);
    }

private:
    template <class Out>
    struct Bounded {
        Out& out;
        u32 room;

        GPULOG_INLINE_ void put(u32 word) {
            if (room == 0) return;
            --room;
            out.put(word);
        }
    };
};

}  // namespace gpulog::detail
