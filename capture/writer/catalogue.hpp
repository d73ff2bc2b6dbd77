// The sites of captured calls. The macros' entries are made while compiling; these are made on the device, the first
// time that a format or an assertion is seen, and kept in device memory. protocol/src/capture.rs has the layout.

namespace gpulog::detail {

/// What becomes of the calls with one key.
enum class Route : u32 {
    /// Not decided yet.
    unknown,
    ring,
    /// The filter's text is not in the format.
    nowhere,
    vendor,
    /// The table has no room for it.
    no_room,
};

/// A place of a table, behind its key.
struct Known {
    /// The route, the number of arguments, and the entry's offset.
    u32 summary;
    u32 wide, strings, widths;
    /// The site's number, if its messages are short: one cell with no string or width. Only `peek` returns it.
    u32 short_site = 0;

    GPULOG_INLINE_ static Known of(Route route, Layout layout = {}, u32 offset = 0) {
        return {u32(route) | layout.count << 3 | offset << 9, layout.wide, layout.strings, layout.widths};
    }

    GPULOG_INLINE_ Route route() const { return Route(summary & 7); }
    GPULOG_INLINE_ u32 count() const { return summary >> 3 & 63; }
    GPULOG_INLINE_ const u32* entry(u64 table) const {
        return reinterpret_cast<const u32*>(table + capture::kTableEntries + (summary >> 9));
    }
};

/// Writes an entry to memory, as `EntryBuilder` does while compiling.
template <class P>
class EntryWriter {
public:
    /// The bytes of a descriptor beside its texts and arguments, and those of each argument.
    static constexpr u32 kFixedBytes = 19, kArgumentBytes = 3;

    GPULOG_INLINE_ explicit EntryWriter(u64 address) : address_(address) {}

    GPULOG_INLINE_ void number(u32 value, u32 bytes) {
        GPULOG_ROLLED_
        for (; bytes != 0; --bytes, value >>= 8) {
            word_ |= (value & 0xff) << length_ % 4 * 8;
            id_ = hash_byte(id_, u8(value));
            P::store_word(address_ + site::kEntryDescriptor + length_ / 4 * 4, word_);
            if (++length_ % 4 == 0) word_ = 0;
        }
    }

    GPULOG_INLINE_ void text(String text) {
        number(text.length, 2);
        GPULOG_ROLLED_
        for (u32 at = 0; at < text.length; ++at) number(u8(text.bytes[at]), 1);
    }

    /// One with no name.
    GPULOG_INLINE_ void argument(u32 type) { number(u32(u8(type)) << 16, kArgumentBytes); }

    GPULOG_INLINE_ void finish() {
        P::store(address_ + site::kEntryId, id_ != 0 ? id_ : 1);
        P::store_word(address_ + site::kEntryLength, length_);
    }

private:
    u64 address_, id_ = site::kHashStart;
    u32 word_ = 0, length_ = 0;
};

template <class P>
struct Catalogue {
    /// What the key's first place holds, if that is its own. It reads through the cache.
    GPULOG_INLINE_ static Known peek(u64 table, u64 key) {
        const u64 place = place_of(table, key, 0);
        const Pair head = P::cached_pair(place), masks = P::cached_pair(place + kMasks);
        const u64 own = head.low == key ? head.high : 0;
        return {u32(own), u32(masks.low), u32(masks.low >> 32), u32(masks.high), u32(own >> 32)};
    }

    /// Looks a key up, and if it is new has `describe` decide on it. Its route is never unknown.
    template <class Describe>
    GPULOG_INLINE_ static Known find(u64 table, u64 key, Describe describe) {
        const u32 active = P::active(), group = P::peers(active, key);
        Known known{};
        P::one_at_a_time(P::rank(group) == 0, [&] { known = find_alone(table, key, describe); });
        const auto share = [&](u32 word) { return P::broadcast(active, word, P::leader(group)); };
        return {share(known.summary), share(known.wide), share(known.strings), share(known.widths)};
    }

    /// For `describe`: takes room for a descriptor of `length` bytes, and has `write` fill it.
    template <class Write>
    GPULOG_INLINE_ static Known add_entry(u64 table, Layout layout, u32 length, Write write) {
        const u32 bytes = (entry_words(length) * 4 + capture::kEntryAlign - 1) & ~(capture::kEntryAlign - 1);
        const u64 offset = P::add(table + capture::kTableTaken, bytes);
        if (offset + bytes > capture::kEntryBytes) return Known::of(Route::no_room);
        EntryWriter<P> out(table + capture::kTableEntries + offset);
        write(out);
        out.finish();
        return Known::of(Route::ring, layout, u32(offset));
    }

private:
    /// Offsets in a place, behind the key. It is one sector of the cache, so a reader that sees the summary sees the
    /// masks that were stored before it.
    static constexpr u64 kSummary = 8, kMasks = 16;
    static_assert(capture::kPlaceBytes == 32);
    /// These take about a millisecond, in which another warp can describe a format of some thousand bytes.
    static constexpr u32 kLooksAwake = 4096;

    GPULOG_INLINE_ static u64 place_of(u64 table, u64 key, u32 probe) {
        return table + capture::kTablePlaces + (u32(key >> 32) + probe) % capture::kPlaces * capture::kPlaceBytes;
    }

    template <class Describe>
    GPULOG_INLINE_ static Known find_alone(u64 table, u64 key, Describe describe) {
        GPULOG_ROLLED_
        for (u32 probe = 0; probe < capture::kProbes; ++probe) {
            const u64 place = place_of(table, key, probe);
            u64 found = P::load(place);
            if (found == 0) {
                // Formats that are built at run time may never repeat, and must not take every place.
                if (P::load(table + capture::kTableTaken) >= capture::kEntryBytes) break;
                found = P::swap_if(place, 0, key);
            }
            if (found == 0) return publish(place, describe());
            if (found == key) return await(place);
        }
        return Known::of(Route::no_room);
    }

    GPULOG_INLINE_ static Known publish(u64 place, Known known) {
        P::store(place + kMasks, u64(known.strings) << 32 | known.wide);
        P::store(place + kMasks + 8, known.widths);
        // Without it another warp could see the summary before the masks or the entry.
        P::device_fence();
        P::store(place + kSummary, u64(known.short_site) << 32 | known.summary);
        return known;
    }

    GPULOG_INLINE_ static Known await(u64 place) {
        // A sleep lets the warp's other lanes go on, and they may trap before this lane has printed.
        GPULOG_ROLLED_
        for (u32 looks = 0; looks < kLooksAwake && P::load(place + kSummary) == 0;) ++looks;
        const u32 summary = u32(Writer<P>::wait_for(place + kSummary, 1));
        // Pairs with the fence above, and drops this multiprocessor's stale copy of the place.
        P::device_fence();
        const u64 masks = P::load(place + kMasks);
        return {summary != 0 ? summary : u32(Route::no_room), u32(masks), u32(masks >> 32),
                u32(P::load(place + kMasks + 8))};
    }
};

}  // namespace gpulog::detail
