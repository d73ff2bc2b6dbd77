// A message as the writer takes it: a few words in registers, or a list in the thread's own memory.
//
// Each form has `words()`, and gives exactly so many to `encode`'s `out`. There are only three, so that a module holds
// little of the writer however many sites it has.

namespace gpulog::detail {

/// Two words or three, padded with zeros.
template <u32 count>
struct Gathered {
    u32 held[count];

    GPULOG_EVERYWHERE_ u32 words() const { return count; }
    template <class Out>
    GPULOG_EVERYWHERE_ void encode(Out& out) const {
        out.put(held[0]), out.put(held[1]);
        if constexpr (count == 3) out.put(held[2]);
    }
};

/// What a run of a list is made of. Each element of the others gives one word.
enum class Element : u32 { none, string, word, unsigned_half, signed_half, unsigned_byte, signed_byte };

/// The length of a C string, of which at most `most` bytes are read: with a precision, an array needs no terminator.
GPULOG_EVERYWHERE_ u32 length_of(const char* bytes, u32 most) {
    if (!bytes) return types::kNullString;
    u32 length = 0;
    GPULOG_ROLLED_
    while (length < most && bytes[length] != 0) ++length;
    return length;
}

/// A message of any shape. Its list holds a head, then the *runs*, then the words that the site has at hand. A run
/// stands for memory that goes in among those words: a string's bytes, or the elements of a tile.
struct Listed {
    /// In the head: the words at hand, until `settle` makes that all words; the runs.
    static constexpr u32 kSize = 0, kRuns = 1, kHead = 2;
    /// In a run: its address, in halves; its elements; how many words go before it, above its `Element`.
    static constexpr u32 kAddress = 0, kCount = 2, kPlace = 3, kRun = 4, kPlaceShift = 3;

    u32* list;

    /// Adds the runs to the size, and to each other's places. A string is measured only here, so the writer stores as
    /// many words as it claimed even if another thread changes the bytes.
    GPULOG_EVERYWHERE_ void settle() const {
        u32 added = 0;
        GPULOG_ROLLED_
        for (u32 at = kHead; at != held_at(); at += kRun) {
            u32* const run = list + at;
            if (element_of(run) == Element::string) {
                const u32 length = length_of(bytes_of(run), run[kCount]);
                list[held_at() + (run[kPlace] >> kPlaceShift) - 1] = length;
                run[kCount] = length == types::kNullString ? 0 : smaller(length, site::kMaxString);
            }
            run[kPlace] += added << kPlaceShift;
            added += words_of(run);
        }
        list[kSize] += added;
    }

    GPULOG_EVERYWHERE_ u32 words() const { return list[kSize]; }

    template <class Out>
    GPULOG_EVERYWHERE_ void encode(Out& out) const {
        GPULOG_ROLLED_
        for (u32 index = 0; index != words(); ++index) out.put(word_at(index));
    }

private:
    GPULOG_EVERYWHERE_ u32 held_at() const { return kHead + list[kRuns] * kRun; }

    /// It looks each word up afresh, since a cursor would cost every kernel registers.
    GPULOG_EVERYWHERE_ u32 word_at(u32 index) const {
        u32 held = held_at() + index;
        GPULOG_ROLLED_
        for (u32 at = kHead; at != held_at() && index >= list[at + kPlace] >> kPlaceShift; at += kRun) {
            const u32 within = index - (list[at + kPlace] >> kPlaceShift);
            if (within < words_of(list + at)) return word_of(list + at, within);
            held -= words_of(list + at);
        }
        return list[held];
    }

    GPULOG_EVERYWHERE_ static Element element_of(const u32* run) { return Element(run[kPlace] % (1 << kPlaceShift)); }

    GPULOG_EVERYWHERE_ static const char* bytes_of(const u32* run) {
        return reinterpret_cast<const char*>(u64(run[kAddress + 1]) << 32 | run[kAddress]);
    }

    GPULOG_EVERYWHERE_ static u32 words_of(const u32* run) {
        return element_of(run) == Element::string ? (run[kCount] + 3) / 4 : run[kCount];
    }

    /// Byte by byte, since the memory may be of any type, and a string's end may be that of its array.
    GPULOG_EVERYWHERE_ static u32 word_of(const u32* run, u32 index) {
        const Element element = element_of(run);
        const u32 size = element <= Element::word ? 4 : element <= Element::signed_half ? 2 : 1;
        const u32 there = element == Element::string ? run[kCount] - index * 4 : size;
        const u8* const bytes = reinterpret_cast<const u8*>(bytes_of(run)) + index * size;
        const auto byte = [&](u32 at) GPULOG_FLAT_ { return at < there ? u32(bytes[at]) << at * 8 : 0; };
        const u32 word = byte(0) | byte(1) | byte(2) | byte(3);
        return element == Element::signed_half   ? u32(short(word))
               : element == Element::signed_byte ? u32(static_cast<signed char>(word))
                                                 : word;
    }
};

/// Whatever takes a message calls this first, and once. Only a list needs it.
template <class V>
GPULOG_EVERYWHERE_ void settle(const V&) {}
GPULOG_EVERYWHERE_ void settle(const Listed& message) { message.settle(); }

/// Takes a site's arguments, in order.
class Lister {
public:
    GPULOG_EVERYWHERE_ Lister(u32* runs, u32* held) : runs_(runs), held_(held) {}

    GPULOG_EVERYWHERE_ void put(u32 word) { held_[count_++] = word; }

    GPULOG_EVERYWHERE_ void put_wide(u64 bits) { put(u32(bits)), put(u32(bits >> 32)); }

    /// One word at hand, for its length, and one run.
    GPULOG_EVERYWHERE_ void put_string(u64 address, u32 most) {
        ++count_;
        put_run(address, most, Element::string);
    }

    GPULOG_EVERYWHERE_ void put_run(u64 address, u32 count, Element element) {
        runs_[Listed::kAddress] = u32(address), runs_[Listed::kAddress + 1] = u32(address >> 32);
        runs_[Listed::kCount] = count;
        runs_[Listed::kPlace] = count_ << Listed::kPlaceShift | u32(element);
        runs_ += Listed::kRun;
    }

private:
    u32 *runs_, *held_;
    u32 count_ = 0;
};

/// Calls `To::send` with the entry, and with the message that `Arguments::list` makes of `args`: so many `words` at
/// hand, and so many `runs`.
template <class To, class Arguments, u32 words, u32 runs, class... A>
GPULOG_EVERYWHERE_ auto send_message(const u32* entry, const A&... args) {
    if constexpr (runs == 0 && words != 0 && words <= record::kCellWords) {
        Gathered<words == 1 ? 2 : words> message{};
        Lister out(nullptr, message.held);
        Arguments::list(out, args...);
        return To::send(entry, message);
    } else {
        alignas(8) u32 list[Listed::kHead + runs * Listed::kRun + words];
        list[Listed::kSize] = words;
        list[Listed::kRuns] = runs;
        Lister out(list + Listed::kHead, list + Listed::kHead + runs * Listed::kRun);
        Arguments::list(out, args...);
        return To::send(entry, Listed{list});
    }
}

}  // namespace gpulog::detail
