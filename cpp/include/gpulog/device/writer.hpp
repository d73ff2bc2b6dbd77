// From the lanes that reach a site together to records. It follows device-fmt/src/writer, step for step.
//
// A platform `P` has only static functions. `Nvidia` describes each of them. Nothing here names an ordering: a GPU
// never issues a store before the branch that guards it is decided, tags stand in for release, and the writer calls
// `P::fence` wherever that is not enough.

namespace gpulog::detail {

/// The three words of data of a cell.
struct Cell {
    u32 a, b, c;
};

/// Two words that are read together.
struct Pair {
    u64 low, high;
};

/// Counts one more tick if the clock has ticked since the last call. Time in which the waiting thread does not run,
/// because another process has the GPU, adds one tick at the most.
GPULOG_INLINE_ u32 count_tick(u32 ticks, u64 now) { return ticks + ((ticks ^ u32(now) >> ctl::kTickShift) & 1); }

/// The three words that stand for 32 consecutive threads of a block, from the vendor's coordinates.
template <class Index, class Dim>
GPULOG_INLINE_ Cell pack_warp(Index block, Dim block_dim, u32 thread) {
    return {block.x, block.y | block.z << 16, block_dim.x | block_dim.y << 11 | thread / record::kLanes << 22};
}

template <class P>
struct Writer {
    /// In place of a position: this lane's message has none, and needs none.
    static constexpr u64 kNowhere = ~0ull;
    /// In place of a position: this lane goes in a later record.
    static constexpr u64 kLater = ~0ull - 1;

    /// Sends one message from each lane that is here.
    template <class V>
    GPULOG_INLINE_ static void send(const u32* entry, V message) {
        P::each_warp([&](u32) GPULOG_FLAT_ { write(entry, message); });
    }

    /// The same in the usual case, which needs no wait. In any other it does nothing, and returns false. The module
    /// must be attached. `site` is zero, or the number of a site with no cap of its own. `read` gives one cell's words.
    template <class Read>
    GPULOG_INLINE_ static bool try_send(u64 control, u32 site, Read read) {
        const u32 active = P::active(), most = P::setting(control + ctl::kMaxUsual), group = P::peers(active, site);
        const Shape shape{1, false};
        const Lookup found{site, bool((P::rank(active) == 0) & (shape.size(active) <= most))};
        if ((group == ~0u) & (site != 0)) return write_whole_warp(control, found, shape, read);
        return group == active && site != 0 && write_some_lanes(control, found, active, read());
    }

    /// Notes in the file that this launch runs the kernel of `entry`.
    GPULOG_INLINE_ static void mark(const u32* entry) {
        const u64 control = P::control();
        if (control == 0) return;
        const u32 site = announce(control, entry).site;
        const u64 launch = P::launch() & record::kLaunchMask, time = P::now();
        const u32 index = u32(launch) & P::setting(control + ctl::kMarkMask);
        // One access and no fence, which would cost more than an empty kernel does.
        P::store_cell(P::wide_setting(control + ctl::kMarks) + index * record::kCellBytes,
                      {u32(launch), (site == ctl::kNoSite ? 0 : site) | u32(launch >> 32) << 16, u32(time)},
                      u32(time >> 32));
    }

    /// Puts a site in the file's table, with no record. Returns its number, or zero if the table is full.
    GPULOG_INLINE_ static u32 announce_site(const u32* entry) {
        const u32 site = announce(P::control(), entry).site;
        return site == ctl::kNoSite ? 0 : site;
    }

    GPULOG_INLINE_ static u64 id_of(const u32* entry) {
        return u64(entry[site::kEntryId / 4 + 1]) << 32 | entry[site::kEntryId / 4];
    }

    GPULOG_INLINE_ static u32 words_of(const u32* entry) { return entry_words(entry[site::kEntryLength / 4]); }

    GPULOG_INLINE_ static void copy_entry(const u32* entry, u64 address) {
        GPULOG_ROLLED_
        for (u32 word = 0; word < words_of(entry); ++word) P::store_word(address + word * 4, entry[word]);
    }

    /// Waits, within a bound, until another writer has raised a word to `least`. Returns the word.
    GPULOG_INLINE_ static u64 wait_for(u64 address, u64 least) {
        u32 ticks = 0;
        GPULOG_ROLLED_
        for (;;) {
            const u64 value = P::load(address);
            if (value >= least || ticks == ctl::kStallTicks) return value;
            ticks = count_tick(ticks, P::now());
            P::pause(256);
        }
    }

private:
    // ---- Messages. The sites of one form share its functions. ----

    /// What decides the size of a record, beside its lanes.
    struct Shape {
        u32 lane_cells;
        /// A message of two words at the most.
        bool is_pair;

        GPULOG_INLINE_ bool packs(u32 lanes) const { return is_pair && lanes == ~0u; }
        /// A lone record has no room for the high half of a launch's number.
        GPULOG_INLINE_ bool is_lone(u32 lanes) const {
            return is_pair && P::count(lanes) == 1 && P::launch() >> 32 == 0;
        }
        GPULOG_INLINE_ u32 size(u32 lanes) const {
            return packs(lanes) ? record::kHeaderCells + record::kPackedCells
                                : record_cells(P::count(lanes), lane_cells);
        }
    };

    /// A record's position and lanes and, in its leader, the site's number.
    struct Claim {
        u64 position;
        u32 site, lanes;
    };

    /// What the usual case needs to know of a site. It is asked for first, to come while the link does.
    struct Caller {
        u64 id;
        /// Whether the lanes are one group, and their site has no cap of its own.
        bool is_usual;
    };

    /// What the usual case has found out before it asks for space.
    struct Lookup {
        u32 site;
        /// Whether this lane is to ask at once.
        bool asks;
    };

    GPULOG_ANYWHERE_ static constexpr u32 cells_for(u32 words) {
        return (words + record::kCellWords - 1) / record::kCellWords;
    }

    GPULOG_INLINE_ static u32 record_cells(u32 lanes, u32 lane_cells) {
        return record::kHeaderCells + lanes * lane_cells;
    }

    GPULOG_INLINE_ static bool is_among(u32 lanes) { return (lanes >> P::lane() & 1) != 0; }

    GPULOG_INLINE_ static Shape shape_of(Gathered<2>) { return {1, true}; }

    template <class V>
    GPULOG_INLINE_ static Shape shape_of(V message) {
        return {smaller(cells_for(message.words()), record::kMaxRecordCells), false};
    }

    /// The usual case is apart from `write_each_group`, since ptxas makes every access dearer in a function that may
    /// wait.
    template <u32 count>
    GPULOG_SHARED_ static void write(const u32* entry, Gathered<count> message) {
        const u32 active = P::active();
        const bool done = shape_of(message).packs(active) ? write_packed_at_once(entry, message)
                          : shape_of(message).is_lone(active)
                              ? write_lone_at_once(entry, active, message.held[0], message.held[1])
                              : write_at_once(entry, active, message);
        if (!done) write_each_group(entry, active, message);
    }

    /// A longer message takes far more to store than to claim, so here both cases share the code for that.
    template <class V>
    GPULOG_SHARED_ static void write(const u32* entry, V message) {
        // The lanes part while they measure their strings, and come together again at the claim.
        const u32 active = P::active();
        const u64 control = P::control();
        if (control == 0) return;
        settle(message);
        const Shape shape = shape_of(message);
        Claim claim = claim_at_once(control, caller_of(entry, shape, active), shape.size(active), active);
        claim.position = P::broadcast(active, claim.position, P::leader(active));
        GPULOG_ROLLED_
        for (u32 pending = active; pending != 0; claim.position = kNowhere) {
            if (claim.position == kNowhere)
                claim = claim_first_group(control, entry, shape_of(message), active, pending);
            if (claim.position < kLater) {
                store_header(control, claim, shape_of(message).lane_cells);
                store_messages(control, claim, message);
            }
            pending = P::ballot(active, claim.position == kLater);
        }
    }

    /// Sends messages of one cell in the usual case, or does nothing and returns false. Under -G, a frame of its own
    /// would deepen the stack.
    template <class V>
    GPULOG_ALWAYS_INLINE_ static bool write_some_lanes(u64 control, Lookup found, u32 lanes, V message) {
        const u32 size = record_cells(P::count(lanes), 1);
        const u64 position = found.asks ? settle_request(control, send_request(control, size), size) : kNowhere;
        const Claim claim{P::broadcast(lanes, position, P::leader(lanes)), found.site, lanes};
        if (claim.position != kNowhere) {
            store_header(control, claim, 1);
            store_messages(control, claim, message);
        }
        // Keeps the lanes together to the end: one that left early could trap and cut the record short.
        return P::ballot(lanes, claim.position != kNowhere) != 0;
    }

    /// The same for a whole warp. Every lane works out the position from the leader's answer, so that under a grant the
    /// lanes do not part. `read` gives the message.
    template <class Read>
    GPULOG_INLINE_ static bool write_whole_warp(u64 control, Lookup found, Shape shape, Read read) {
        const u32 size = shape.size(~0u);
        Request request{P::load(control + ctl::kLimit), 0};
        if (found.asks) request.before = P::add(control + ctl::kAdmitted, size);
        // Made while the answer is on its way back; left alone, ptxas would put that off until it has come.
        const auto message = read();
        const Cell own = own_cell({kNowhere, found.site, ~0u}, message);
        const Pair ring = ring_of(control);
        request.before |= P::zero_after(own.a ^ own.b ^ own.c ^ u32(ring.high));
        request.before = P::broadcast(~0u, request.before, 0);
        u64 position = head_of_grant(request.before, request.limit);
        if (!is_granted(request.before, size)) {
            position = P::broadcast(~0u, found.asks ? settle_request(control, request, size) : kNowhere, 0);
            if (position == kNowhere) return false;
        }
        store_whole_warp(ring, position, own, message);
        // Keeps the lanes together, as above.
        P::rejoin(~0u);
        return true;
    }

    /// The same for a site that is yet to be looked up.
    template <class V>
    GPULOG_INLINE_ static bool write_at_once(const u32* entry, u32 lanes, V message) {
        const Caller caller = caller_of(entry, shape_of(message), lanes);
        const u64 control = P::control();
        if (control == 0) return true;
        return write_some_lanes(control, look_up(control, caller, shape_of(message).size(lanes), lanes), lanes,
                                message);
    }

    /// The same for a whole warp's pairs.
    template <class V>
    GPULOG_INLINE_ static bool write_packed_at_once(const u32* entry, V message) {
        const u64 control = P::control();
        const Caller caller = caller_of(entry, shape_of(message), ~0u);
        if (control == 0) return true;
        const Lookup found = look_up(control, caller, shape_of(message).size(~0u), ~0u);
        return write_whole_warp(control, found, shape_of(message), [message]() GPULOG_FLAT_ { return message; });
    }

    /// The same for one lane's pair, in three writes on the bus where the usual form takes four.
    GPULOG_INLINE_ static bool write_lone_at_once(const u32* entry, u32 lanes, u32 first, u32 second) {
        const Caller caller{id_of(entry), !has_own_cap(entry)};
        const u64 control = P::control();
        if (control == 0) return true;
        const Claim claim = claim_at_once(control, caller, record::kHeaderCells, lanes);
        if (claim.position == kNowhere) return false;
        const u32 who = record::kLone | P::lane() << record::kLoneLaneShift | claim.site;
        target(control, claim.position, true).store({who, first, second});
        target(control, claim.position + 1).store(time_cell());
        target(control, claim.position + 2).store(P::warp());
        return true;
    }

    /// Claims and fills one record after another, until every lane is served.
    ///
    /// Lanes of different sites arrive together when the compiler merges their code. Were two groups to claim side by
    /// side, one could be held at a point of reconvergence with its space unwritten while the other waited for room.
    template <class V>
    GPULOG_SHARED_ static void write_each_group(const u32* entry, u32 active, V message) {
        const u64 control = P::control();
        GPULOG_ROLLED_
        for (u32 pending = control != 0 ? active : 0; pending != 0;) {
            const Claim claim = claim_first_group(control, entry, shape_of(message), active, pending);
            if (claim.position < kLater) store_record(control, claim, message);
            // Also keeps the lanes together to the end, as above.
            pending = P::ballot(active, claim.position == kLater);
        }
    }

    // ---- Claiming. All of `active` call these. ----

    /// The lanes of `active` that have this one's site and size.
    GPULOG_INLINE_ static u32 group_of(const u32* entry, Shape shape, u32 active) {
        return P::peers(active, reinterpret_cast<u64>(entry) ^ u64(shape.lane_cells ^ 1) << 48);
    }

    GPULOG_INLINE_ static Caller caller_of(const u32* entry, Shape shape, u32 active) {
        const u64 id = id_of(entry);
        const bool is_capped = has_own_cap(entry), together = group_of(entry, shape, active) == active;
        return {id, together && !is_capped};
    }

    /// The usual case: such a caller, a known site, no filter, and room for `size` cells. Only the leader gets a
    /// position.
    GPULOG_INLINE_ static Claim claim_at_once(u64 control, Caller caller, u32 size, u32 active) {
        const Lookup found = look_up(control, caller, size, active);
        return {found.asks ? settle_request(control, send_request(control, size), size) : kNowhere, found.site, active};
    }

    GPULOG_INLINE_ static Lookup look_up(u64 control, Caller caller, u32 size, u32 active) {
        const Pair known = P::cached_pair(control + place_of(caller.id, 0));
        const u32 site = u32(known.high);
        // Only the leader's view counts, so there is no vote. With `&`, all of it is loaded side by side.
        const bool leads = P::rank(active) == 0, small = size <= P::setting(control + ctl::kMaxUsual);
        const bool is_known = (known.low == caller.id) & (site != 0) & (site != ctl::kNoSite);
        return {site, bool(leads & small & is_known & caller.is_usual)};
    }

    /// Any case, for the first group among `pending`. `kNowhere` means that this lane's message is done with: sent
    /// earlier, filtered out, or counted lost.
    GPULOG_INLINE_ static Claim claim_first_group(u64 control, const u32* entry, Shape shape, u32 active, u32 pending) {
        const u32 group = group_of(entry, shape, active) & pending, cells = shape.lane_cells;
        if (!is_among(pending)) return {kNowhere, 0, 0};
        if ((group & (0 - pending)) == 0) return {kLater, 0, 0};
        // A group that is too large for one record is split. A lane that is too large alone stays, to be counted.
        const u32 most = P::setting(control + ctl::kMaxRecord);
        const bool stays = record_cells(P::rank(group) + 1, cells) <= most || record_cells(1, cells) > most;
        const u32 staying = P::ballot(group, stays);
        if (!stays) return {kLater, 0, 0};
        const Prepared ready = prepare(control, entry, cells, staying);
        if (!is_among(ready.lanes)) return {kNowhere, 0, 0};
        const u64 position = P::rank(ready.lanes) == 0 ? reserve(control, ready.lanes, shape) : kNowhere;
        return {P::broadcast(ready.lanes, position, P::leader(ready.lanes)), ready.site, ready.lanes};
    }

    struct Prepared {
        u32 site, lanes;
    };

    /// Filters, and announces the site. Returns its number and the lanes that are left.
    GPULOG_INLINE_ static Prepared prepare(u64 control, const u32* entry, u32 cells, u32 group) {
        const bool passes = thread_passes(control) && place_passes(control, entry);
        const u32 lanes = P::ballot(group, passes);
        if (!passes) return {0, 0};
        u64 answer = 0;
        if (P::rank(lanes) == 0) {
            const Announced found = announce(control, entry);
            u32 kept = P::count(lanes);
            if (found.site != ctl::kNoSite) kept = within_cap(control, entry, found.place, kept);
            const bool too_large = record_cells(1, cells) > P::setting(control + ctl::kMaxRecord);
            if (too_large || found.site == ctl::kNoSite) {
                count_lost(control, too_large ? ctl::kLostTooLarge : ctl::kLostNoSite, kept);
                kept = 0;
            }
            answer = u64(kept) << 32 | found.site;
        }
        answer = P::broadcast(lanes, answer, P::leader(lanes));
        return {u32(answer), P::ballot(lanes, P::rank(lanes) < u32(answer >> 32))};
    }

    // ---- The filter ----

    GPULOG_INLINE_ static bool thread_passes(u64 control) {
        const u32 thread = P::thread();
        return thread >= P::setting(control + ctl::kFilterThreadStart) &&
               thread < P::setting(control + ctl::kFilterThreadEnd);
    }

    GPULOG_INLINE_ static bool place_passes(u64 control, const u32* entry) {
        u32 wanted = P::setting(control + ctl::kFilterFileLength);
        if (wanted == 0) return true;
        const u32 line = P::setting(control + ctl::kFilterLine);
        u32 path = entry[site::kEntryFileLength / 4] & 0xffff;
        if ((line != 0 && line != entry[site::kEntryLine / 4]) || path < wanted) return false;
        const u8* file = reinterpret_cast<const u8*>(entry) + site::kEntryFile;
        // From the end, where paths differ soonest.
        GPULOG_ROLLED_
        while (wanted-- != 0) {
            const u32 byte = file[--path], lower = byte - 'A' < 26 ? byte | 0x20 : byte;
            if (u8(P::setting(control + ctl::kFilterFile + (wanted & ~3u)) >> wanted % 4 * 8) != lower) return false;
        }
        return path == 0 || file[path - 1] == '/';
    }

    GPULOG_INLINE_ static bool has_own_cap(const u32* entry) {
        return (entry[site::kEntryDescriptor / 4] >> 24 & site::kFlagFirst) != 0;
    }

    /// How many of `messages` the filter's cap and the site's own let through. The rest are counted at the site's
    /// `place`.
    GPULOG_INLINE_ static u32 within_cap(u64 control, const u32* entry, u32 place, u32 messages) {
        const u64 cap =
            smaller(P::wide_setting(control + ctl::kFilterCap), has_own_cap(entry) ? entry[words_of(entry)] : ~0ull);
        if (cap == ~0ull) return messages;
        const u64 seen = P::add(control + place + ctl::kPlaceSeen, messages);
        const u32 kept = u32(smaller<u64>(cap - smaller(cap, seen), messages));
        if (kept == messages) return kept;
        // Only the group that meets the cap says so, since a write across the bus is dear.
        if (seen <= cap) {
            P::store(control + ctl::kCapMetAt, P::now());
            P::store(P::wide_setting(control + ctl::kFile) + file::kAnyOver, 1);
        }
        const u64 over = P::add(control + place + ctl::kPlaceOver, messages - kept);
        // The test of `over` is never false. It makes a GPU wait for that atomic, by when the time above is stored.
        if (kept == 0 && over != ~0ull) await_kept_messages(control);
        return kept;
    }

    /// A call that is over the cap has nothing to write. Were it to return at once, a trap behind it could cut off the
    /// last messages that the cap has let through.
    GPULOG_INLINE_ static void await_kept_messages(u64 control) {
        GPULOG_ROLLED_
        while (age(control + ctl::kCapMetAt) < coarse(ctl::kLinger)) P::pause(50000);
    }

    // ---- Announcing ----

    struct Announced {
        u32 place, site;
    };

    GPULOG_INLINE_ static u32 place_of(u64 id, u32 probe) {
        return u32(ctl::kSet + (u32(id >> 32) + probe) % ctl::kSetPlaces * ctl::kPlaceBytes);
    }

    /// Returns the offset of the site's place in the set, and its number or `kNoSite`.
    GPULOG_INLINE_ static Announced announce(u64 control, const u32* entry) {
        GPULOG_ROLLED_
        for (u32 probe = 0; probe < ctl::kSetProbes; ++probe) {
            const u64 id = id_of(entry);
            const u32 place = place_of(id, probe);
            const Pair known = P::cached_pair(control + place);
            if (known.low == id && known.high != 0) return {place, u32(known.high)};
            const u64 found = known.low != 0 ? known.low : P::swap_if(control + place + ctl::kPlaceId, 0, id);
            if (found == 0) {
                const u32 site = copy_to_table(control, entry);
                P::store(control + place + ctl::kPlaceSite, site);
                return {place, site};
            }
            if (found == id) {
                const u32 site = u32(wait_for(control + place + ctl::kPlaceSite, 1));
                return {place, site == 0 ? ctl::kNoSite : site};
            }
        }
        return {0, ctl::kNoSite};
    }

    GPULOG_INLINE_ static u32 copy_to_table(u64 control, const u32* entry) {
        const u32 bytes = (words_of(entry) * 4 + site::kEntryAlign - 1) / site::kEntryAlign * site::kEntryAlign;
        const u64 offset = P::add(control + ctl::kSiteBytesTaken, bytes);
        if (offset + bytes > P::setting(control + ctl::kSiteBytes)) return ctl::kNoSite;
        copy_entry(entry, P::wide_setting(control + ctl::kSites) + offset);
        // Without it a record could reach the host before the entry that explains it.
        P::fence();
        return u32(offset) / site::kEntryAlign + 1;
    }

    // ---- Taking space: from a grant, or else admit and then claim. One lane does this for its record. ----

    /// Whether `size` cells from `start` end within `limit`. The two are never 2^31 cells apart, so their low halves
    /// tell.
    GPULOG_INLINE_ static bool fits(u64 start, u32 size, u64 limit) {
        return int(u32(limit) - u32(start)) >= int(size);
    }

    /// Undoes an admission. While it stands, the ring looks that much fuller to everyone.
    GPULOG_INLINE_ static void take_back(u64 control, u32 size) { P::add(control + ctl::kAdmitted, 0 - u64(size)); }

    /// A try for space that has been sent off. It has to be settled, with no wait and no user code in between.
    struct Request {
        u64 limit;
        /// What `kAdmitted` was.
        u64 before;
    };

    GPULOG_INLINE_ static Request send_request(u64 control, u32 size) {
        const u64 limit = P::load(control + ctl::kLimit);
        return {limit, P::add(control + ctl::kAdmitted, size)};
    }

    /// Returns the position of the `size` cells if there was room for them; otherwise `kNowhere`.
    GPULOG_INLINE_ static u64 settle_request(u64 control, Request request, u32 size) {
        if (is_grant(request.before)) return claim_granted(control, request.before, size, request.limit);
        if (fits(request.before, size, request.limit)) return P::add(control + ctl::kHead, size);
        take_back(control, size);
        return kNowhere;
    }

    GPULOG_INLINE_ static bool is_grant(u64 admitted) { return (admitted & grant::kOpen) != 0; }

    GPULOG_INLINE_ static u32 end_of_grant(u64 admitted) {
        return u32(admitted >> grant::kEndShift) << grant::kEndDropped;
    }

    /// The whole position of a grant's head, from any position that is `near` it.
    GPULOG_INLINE_ static u64 head_of_grant(u64 admitted, u64 near) {
        return near + u64(int(u32(admitted) - u32(near)));
    }

    /// Whether an admission that met `before` has got its `size` cells from a grant, which settles it.
    GPULOG_INLINE_ static bool is_granted(u64 before, u32 size) {
        return is_grant(before) && fits(before, size, end_of_grant(before));
    }

    /// For an admission that met the grant `before`: returns its position, or takes it back and returns `kNowhere`.
    GPULOG_INLINE_ static u64 claim_granted(u64 control, u64 before, u32 size, u64 limit) {
        const u64 position = head_of_grant(before, limit);
        const u32 end = end_of_grant(before);
        if (fits(before, size, end)) return position;
        u64 change = 0 - u64(size);
        // The first that does not fit ends the grant. Until then its size stands, so no smaller record can fit behind
        // it.
        if (fits(before, 0, end)) {
            P::store(control + ctl::kHead, position);
            // Without it the next writer could claim from the head that the grant began with.
            P::device_fence();
            change += position - before;
        }
        P::add(control + ctl::kAdmitted, change);
        return kNowhere;
    }

    /// Starts a grant up to `limit`, unless a writer is between its admission and its claim.
    GPULOG_INLINE_ static void start_grant(u64 control, u64 limit) {
        const u64 head = P::load(control + ctl::kHead);
        if (!fits(head, P::setting(control + ctl::kMaxRecord), limit)) return;
        const u64 end = u64(u32(limit) >> grant::kEndDropped) << grant::kEndShift;
        P::swap_if(control + ctl::kAdmitted, head, grant::kOpen | end | u32(head));
    }

    /// Returns the position of a record for `lanes`, or counts their messages lost and returns `kNowhere`.
    GPULOG_INLINE_ static u64 reserve(u64 control, u32 lanes, Shape shape) {
        if (P::setting(control + ctl::kWhenFull) == ctl::kWhenFullOverwrite) {
            return overwrite(control, P::count(lanes), shape.size(lanes));
        }
        const u64 position = wait_for_room(control, lanes, shape);
        if (position == kNowhere) count_lost(control, ctl::kLostFull, P::count(lanes));
        return position;
    }

    GPULOG_INLINE_ static u64 overwrite(u64 control, u32 messages, u32 size) {
        const u64 position = P::add(control + ctl::kHead, size);
        // Never so, but a GPU then waits for the claim before it counts. A flush reads the count before the head, so
        // every message in it must lie below that head.
        if (position == kNowhere) return position;
        const u64 total = P::add(control + ctl::kSent, messages) + messages;
        if ((u32(position) ^ (u32(position) + size)) >> ctl::kMirrorShift != 0) {
            P::store(P::wide_setting(control + ctl::kFile) + file::kSent, total);
        }
        return position;
    }

    /// The clock in steps of about a microsecond, which fits one register.
    GPULOG_INLINE_ static u32 coarse(u64 nanoseconds) { return u32(nanoseconds >> 10); }

    GPULOG_INLINE_ static u32 since(u32 then) { return coarse(P::now()) - then; }

    /// Whether `size` cells fit above the head.
    GPULOG_INLINE_ static bool has_room(u64 control, u32 size) {
        const u64 limit = P::load(control + ctl::kLimit);
        return fits(P::load(control + ctl::kHead), size, limit);
    }

    GPULOG_INLINE_ static u32 age(u64 address) { return since(coarse(P::load(address))); }

    /// Whether the limit has moved in the last `nanoseconds` of readings. The clock would not do, since it also runs
    /// while another process has the GPU.
    GPULOG_INLINE_ static bool has_moved_within(u64 control, u64 nanoseconds) {
        const u64 read_at = P::load(control + ctl::kReadAt);
        return read_at < P::load(control + ctl::kMovedAt) + nanoseconds;
    }

    /// Whether a waiter is to keep its admission, and so a place in line. Places are too far back once others before
    /// them have been taken back; when that has stopped the line, there is room that nobody takes, and all leave it.
    GPULOG_INLINE_ static bool is_to_queue(u64 control, u32 began) {
        if (since(began) < coarse(ctl::kQueueAfter)) return false;
        return has_moved_within(control, ctl::kQueueStopped) ||
               !has_room(control, P::setting(control + ctl::kMaxRecord));
    }

    /// Look before adding, or the sizes of thousands of waiters in flight would keep each other out.
    GPULOG_INLINE_ static bool is_to_try(u64 control, u32 size, bool queues) {
        const u64 admitted = P::load(control + ctl::kAdmitted);
        // A grant is tried even if it has no room, since that is what ends it.
        return is_grant(admitted) || queues || fits(admitted, size, P::load(control + ctl::kLimit));
    }

    GPULOG_INLINE_ static bool is_to_give_up(u64 control, u32 began, u32 size) {
        const bool drops = P::setting(control + ctl::kWhenFull) == ctl::kWhenFullDrop;
        if (drops || P::load(control + ctl::kStalledAt) == P::load(control + ctl::kLimit)) {
            // Only on a reading from after this call began. The head holds no size that is about to be taken back.
            const u32 before = since(began);
            if (age(control + ctl::kReadAt) < before && !has_room(control, size)) return true;
        }
        if (since(began) < coarse(ctl::kStall) || was_stopped_within(control, ctl::kStall)) return false;
        const bool is_reading_late_enough = age(control + ctl::kReadAt) <= since(began) - coarse(ctl::kStall);
        if (is_reading_late_enough && !has_moved_within(control, ctl::kStall)) {
            P::store(control + ctl::kStalledAt, P::load(control + ctl::kLimit));
            return true;
        }
        return since(began) >= coarse(ctl::kMaxWait) && !was_stopped_within(control, ctl::kMaxWait);
    }

    /// Whether the process was found stopped in the last `nanoseconds` of readings. Such time counts against no wait.
    GPULOG_INLINE_ static bool was_stopped_within(u64 control, u64 nanoseconds) {
        const u64 stopped_at = P::load(control + ctl::kStoppedAt);
        return stopped_at != 0 && P::load(control + ctl::kReadAt) < stopped_at + nanoseconds;
    }

    /// Notes whether the drain's heartbeat has stopped, as it does with the process under Ctrl-Z or a debugger.
    GPULOG_INLINE_ static void check_heartbeat(u64 control, u64 now) {
        const u64 heartbeat = P::load(P::wide_setting(control + ctl::kFile) + file::kHeartbeat);
        if (heartbeat != P::load(control + ctl::kHeartbeat)) {
            P::store(control + ctl::kHeartbeatAt, now);
            P::store(control + ctl::kHeartbeat, heartbeat);
        } else if (heartbeat != 0 && now >= P::load(control + ctl::kHeartbeatAt) + ctl::kSilence) {
            P::store(control + ctl::kStoppedAt, now);
        }
    }

    /// Returns a position, or `kNowhere` when the policy or a bound says to give up.
    GPULOG_INLINE_ static u64 wait_for_room(u64 control, u32 lanes, Shape shape) {
        // Worked out afresh each time, since a value held across this loop costs every kernel a register.
        const auto size = [&]() GPULOG_FLAT_ { return shape.size(P::opaque(lanes)); };
        const u32 began = coarse(P::now());
        bool is_admitted = false;
        // Where its admission ends. The limit has to come that far.
        u32 end = 0;
        GPULOG_ROLLED_
        for (;;) {
            const bool queues = is_to_queue(control, began);
            if (!is_admitted && is_to_try(control, size(), queues)) {
                const u64 before = P::add(control + ctl::kAdmitted, size());
                if (is_grant(before)) {
                    const u64 position = claim_granted(control, before, size(), P::load(control + ctl::kLimit));
                    if (position != kNowhere) return position;
                } else {
                    end = u32(before) + size();
                    is_admitted = true;
                }
            }
            if (is_admitted && fits(end, 0, P::load(control + ctl::kLimit)))
                return P::add(control + ctl::kHead, size());
            if (is_admitted && !queues) take_back(control, size()), is_admitted = false;
            refresh(control);
            if (is_to_give_up(control, began, size())) break;
            // As long again as it has waited: a crowd of waiters must leave the counters to those that have room. In
            // line, it is the less the nearer its turn is.
            const u32 ahead = is_admitted ? (end - u32(P::load(control + ctl::kLimit))) / 64 : since(began);
            P::pause(smaller(ahead, 256u) << 10);
        }
        if (is_admitted) take_back(control, size());
        return kNowhere;
    }

    /// Copies the file's limit, if that is due and no other writer takes it on. A read across the bus is slow, and
    /// thousands at once would hold up the records too.
    GPULOG_INLINE_ static void refresh(u64 control) {
        const u64 last = P::load(control + ctl::kReadBegun), now = P::now();
        if (now - last < ctl::kReadEvery || P::swap_if(control + ctl::kReadBegun, last, now) != last) return;
        const u64 limit = P::load(P::wide_setting(control + ctl::kFile) + file::kLimit);
        if (limit > P::load(control + ctl::kLimit)) {
            P::store(control + ctl::kMovedAt, now);
            P::raise(control + ctl::kLimit, limit);
            // Without it a writer could take the old limit for a fresh one, and drop with room to spare.
            P::device_fence();
            start_grant(control, limit);
        } else if (now >= P::load(control + ctl::kMovedAt) + ctl::kSilence) {
            check_heartbeat(control, now);
        }
        P::store(control + ctl::kReadAt, now);
    }

    /// Counts exactly on the device, and mirrors a lower bound to the file, where it outlives a fault.
    GPULOG_INLINE_ static void count_lost(u64 control, u32 cause, u32 messages) {
        const u64 total = P::add(control + ctl::kLost + cause * 8, messages) + messages;
        P::store(P::wide_setting(control + ctl::kFile) + file::kLost + cause * 8, total);
    }

    // ---- Storing the tagged cells of a claimed record. Nothing here waits. ----

    /// Where a cell goes, and its tag. Working this out before the cell's data holds the fewest registers.
    struct Target {
        u64 address;
        u32 tag;

        GPULOG_INLINE_ void store(Cell cell) const { P::store_cell(address, cell, tag); }
    };

    /// The ring's address, then its shift above its mask.
    GPULOG_INLINE_ static Pair ring_of(u64 control) {
        static_assert(ctl::kRingMask == ctl::kRing + 8 && ctl::kRingShift == ctl::kRing + 12);
        return P::cached_pair(control + ctl::kRing);
    }

    GPULOG_INLINE_ static Target target(u64 control, u64 position, bool first = false) {
        return target(ring_of(control), position, first);
    }

    GPULOG_INLINE_ static Target target(Pair ring, u64 position, bool first) {
        const u32 index = P::opaque(u32(position) & u32(ring.high)), lap = u32(position >> (ring.high >> 32 & 63));
        const u32 tag = lap << record::kTagLapShift | record::kTagWritten | (first ? record::kTagFirst : 0);
        return {ring.low + index * record::kCellBytes, tag};
    }

    GPULOG_INLINE_ static Cell pick(bool take, Cell one, Cell other) {
        return {take ? one.a : other.a, take ? one.b : other.b, take ? one.c : other.c};
    }

    /// `cells` is what the header says of the messages' size.
    GPULOG_INLINE_ static Cell first_cell(Claim claim, u32 cells) {
        return {claim.site, claim.lanes, cells | u32((P::launch() & record::kLaunchMask) >> 32) << 16};
    }

    GPULOG_INLINE_ static Cell time_cell() {
        const u64 time = P::now();
        return {u32(time), u32(time >> 32), u32(P::launch())};
    }

    /// The header's cell `index`, or `other` past its end.
    GPULOG_INLINE_ static Cell header_cell(u32 index, Claim claim, u32 cells, Cell other = {}) {
        other = pick(index == 2, P::warp(), other);
        other = pick(index == 1, time_cell(), other);
        return pick(index == 0, first_cell(claim, cells), other);
    }

    /// The lanes share the header's cells out, so that three lanes or more send it in one transfer.
    GPULOG_INLINE_ static void store_header(u64 control, Claim claim, u32 cells) {
        if (P::count(claim.lanes) < record::kHeaderCells) return store_header_singly(control, claim, cells);
        const u32 index = P::rank(claim.lanes);
        const Target to = target(control, claim.position + index, index == 0);
        if (index < record::kHeaderCells) to.store(header_cell(index, claim, cells));
    }

    /// The same from the leader alone, in more transfers and fewer registers.
    GPULOG_INLINE_ static void store_header_singly(u64 control, Claim claim, u32 cells) {
        const auto store = [&](u32 index) GPULOG_FLAT_ {
            // The vote also keeps the assembler from starting on this cell early.
            if (P::rank(P::ballot(claim.lanes, true)) != 0) return;
            const Target to = target(control, claim.position + index, index == 0);
            to.store(index == 0 ? first_cell(claim, cells) : index == 1 ? time_cell() : P::warp());
        };
        store(0);
        store(1);
        store(2);
    }

    template <class V>
    GPULOG_INLINE_ static void store_messages(u64 control, Claim claim, V message) {
        CellWriter out(control, claim);
        message.encode(out);
        out.finish();
    }

    /// A whole record, in the fewest registers.
    template <class V>
    GPULOG_INLINE_ static void store_record(u64 control, Claim claim, V message) {
        const Shape shape = shape_of(message);
        if (shape.packs(claim.lanes)) {
            const Target to = packed_target(ring_of(control), claim.position);
            return store_packed(to, packed_cell(claim, message));
        }
        store_header_singly(control, claim, shape.lane_cells);
        store_messages(control, claim, message);
    }

    /// In lane `n` of a whole warp, the data of the `n`-th cell of its packed record.
    GPULOG_INLINE_ static Cell packed_cell(Claim claim, Gathered<2> pair) {
        const u32 lane = P::lane(), a = pair.held[0], b = pair.held[1];
        const auto fetch = [&](u32 index, u32 offer) GPULOG_FLAT_ {
            const u32 place = lane + record::kLanes - record::kHeaderCells + index * record::kPackedCells;
            return P::broadcast(~0u, offer, place % record::kLanes);
        };
        // A cell's first word is always some lane's `a`, and its third a `b`. For its second, lanes below
        // `kPackedCells` are asked for `b` and the others for `a`, so each lane knows what to offer.
        const Cell data{fetch(0, a), fetch(1, lane < record::kPackedCells ? b : a), fetch(2, b)};
        return header_cell(lane, claim, 1 | record::kPacked, data);
    }

    /// No other shape packs.
    template <class V>
    GPULOG_INLINE_ static Cell packed_cell(Claim, V) {
        return {};
    }

    GPULOG_INLINE_ static Target packed_target(Pair ring, u64 position) {
        const u32 lane = P::lane();
        return target(ring, position + lane, lane == 0);
    }

    /// Stores a packed record with one instruction.
    GPULOG_INLINE_ static void store_packed(Target to, Cell own) {
        if (P::lane() < record::kHeaderCells + record::kPackedCells) to.store(own);
    }

    /// In lane `n` of a whole warp, the `n`-th cell of its record, as far as the lanes share those out.
    GPULOG_INLINE_ static Cell own_cell(Claim claim, Gathered<2> pair) { return packed_cell(claim, pair); }
    GPULOG_INLINE_ static Cell own_cell(Claim claim, Gathered<3>) { return header_cell(P::lane(), claim, 1); }

    GPULOG_INLINE_ static void store_whole_warp(Pair ring, u64 position, Cell own, Gathered<2>) {
        store_packed(packed_target(ring, position), own);
    }

    GPULOG_INLINE_ static void store_whole_warp(Pair ring, u64 position, Cell own, Gathered<3> message) {
        const u32 lane = P::lane();
        const Target header = target(ring, position + lane, lane == 0);
        if (lane < record::kHeaderCells) header.store(own);
        target(ring, position + record::kHeaderCells + lane, false)
            .store({message.held[0], message.held[1], message.held[2]});
    }

public:
    /// Gathers one lane's words into the cells that it claimed.
    class CellWriter {
    public:
        GPULOG_INLINE_ CellWriter(u64 control, Claim claim)
            : control_(control),
              position_(claim.position + record::kHeaderCells + P::rank(claim.lanes)),
              stride_(P::count(claim.lanes)) {}

        GPULOG_INLINE_ void put(u32 word) {
            const Cell cell{older_, newer_, word};
            older_ = newer_;
            newer_ = word;
            if (++held_ == record::kCellWords) flush(cell);
        }

        /// Passes over whole cells, which a copy of this writer is to store.
        GPULOG_INLINE_ void skip(u32 cells) { position_ += u64(cells) * stride_; }

        /// Pads with zeros.
        GPULOG_INLINE_ void finish() {
            if (held_ != 0) flush(held_ == 1 ? Cell{newer_, 0, 0} : Cell{older_, newer_, 0});
        }

    private:
        u64 control_, position_;
        u32 stride_;
        /// The last two words, of which `held_` are not stored yet.
        u32 older_ = 0, newer_ = 0, held_ = 0;

        GPULOG_INLINE_ void flush(Cell cell) {
            target(control_, position_).store(cell);
            position_ += stride_;
            held_ = 0;
        }
    };
};

}  // namespace gpulog::detail
