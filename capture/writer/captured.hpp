// A call of the vendor's `printf` or `assert`, sent through the writer that the macros use.
//
// Beside a platform's functions, `P` has `catalogue`, `gate` and `shortcut`, which read the module's symbol.

namespace gpulog::detail {

/// The message of an assertion.
struct Assertion {
    /// The hash of its file, line and function.
    u64 place;
    /// Its text, if that is to take the place of its site's. A process that goes on after failures may meet more
    /// texts than the catalogue holds.
    String own_text;

    GPULOG_INLINE_ u32 words() const { return own_text.bytes ? own_text.words() : 0; }
    template <class Out>
    GPULOG_INLINE_ void encode(Out& out) const {
        if (own_text.bytes) own_text.encode(out);
    }
};

/// The threads that fail in one place are counted together, though each may have built a text of its own.
GPULOG_INLINE_ u64 failure_key(const u32*, Assertion assertion) { return assertion.place; }

template <class P>
struct Captured {
    /// In place of `printf`'s result: the next function is to take this call.
    static constexpr int kPassOn = -3;

    /// The usual call: a known format with no string, few arguments, no filter, and room in the ring. It calls no
    /// function, and so has few registers to save. It passes any other call on to `print`.
    GPULOG_INLINE_ static int print_short(const char* format, const u32* arguments) {
        const u64 shortcut = P::shortcut(), gate = P::gate(), control = P::control();
        // With `|`, all words are loaded side by side.
        if ((shortcut == 0) | !format | (gate >> 32 != 0) | (u32(gate) < site::kLevelInfo)) return kPassOn;
        const Known known = Catalogue<P>::peek(shortcut + capture::kFormats, key_of(mix_words(0, format)));
        const u32 site = known.count() == 0 || arguments ? known.short_site : 0;
        const auto read = [&]() GPULOG_FLAT_ { return read_short(arguments, known.wide, words_of(known)); };
        return Writer<P>::try_send(control, site, read) ? int(known.count()) : kPassOn;
    }

    /// Any call. Returns the number of arguments, as the vendor's does.
    ///
    /// Each step is a function of its own, and has returned before the next begins. Their frames would not fit the
    /// vendor's stack on top of each other.
    GPULOG_INLINE_ static int print(const char* format, const u32* arguments) {
        const Measured call = measure(format, arguments, look_up(format));
        if (call.entry) {
            const char* own_format = call.has_own_format ? format : nullptr;
            Writer<P>::send(call.entry,
                            Promoted{own_format, arguments, call.wide, call.strings, u32(call.result), call.size});
        }
        return call.result;
    }

    /// Reports a failed assertion, and says whether it could. It returns in one thread, which is to end the
    /// launch, unless the host has all the failed threads exit.
    GPULOG_INLINE_ static bool fail(const char* condition, const char* file, u32 line, const char* function) {
        if (P::control() == 0) return false;
        const u64 place = add_text(add_text(line, file), function);
        const u32* entry = find_assertion(place, condition, file, line, function);
        if (!entry) return false;
        // First the host frees the slot of a graph's last replay, which has the same launch number as this one.
        const bool is_held = Hold<P>::mailbox() != 0 && Hold<P>::await_host();
        const String own_text = condition && may_exit() ? String::measure(condition, site::kMaxString) : String{};
        Failure<P, Traps::always>::send(entry, Assertion{place, own_text});
        if (is_held && Hold<P>::await_host()) P::end_thread();
        const u32 lanes = P::active();
        const bool leads = P::rank(lanes) == 0;
        if (P::ballot(lanes, leads && P::add(P::catalogue() + capture::kAsserted, 1) == 0) == 0) {
            // If these left, their blocks would pass barriers, and could fault in another way before the launch ends.
            GPULOG_ROLLED_
            for (u32 ticks = 0; ticks < P::kTicksToWait; ticks = count_tick(ticks, P::now())) P::pause(50000);
        }
        if (!leads) P::end_thread();
        return true;
    }

    /// The vendor's function overwrites the registers from which a core dump shows the callers, and a trap does not.
    GPULOG_INLINE_ static bool do_assertions_trap() {
        return P::setting(P::catalogue() + capture::kAssertionsTrap) != 0;
    }

private:
    GPULOG_INLINE_ static bool may_exit() { return P::setting(P::catalogue() + capture::kAssertionsExit) != 0; }

    GPULOG_INLINE_ static u64 mix_text(u64 hash, const char* text) {
        return P::shortcut() == 0 ? mix_bytes(hash, text) : mix_words(hash, text);
    }

    /// Unlike `mix_text`, it does not depend on where the text lies.
    GPULOG_INLINE_ static u64 add_text(u64 hash, const char* text) {
        return text ? mix_bytes(hash, text) : mix(hash, 1);
    }

    /// Zero is an empty place.
    GPULOG_INLINE_ static u64 key_of(u64 hash) { return hash | 1; }

    /// Whether the filter lets this block print.
    GPULOG_SHARED_ static bool block_passes() {
        const u64 control = P::control();
        return control != 0 && P::block() >= P::wide_setting(control + ctl::kFilterBlockStart) &&
               P::block() < P::wide_setting(control + ctl::kFilterBlockEnd);
    }

    GPULOG_INLINE_ static bool is_enabled() {
        const u64 gate = P::gate();
        return u32(gate) >= site::kLevelInfo && (gate >> 32 == 0 || block_passes());
    }

    /// The words of a message that has no string.
    GPULOG_INLINE_ static u32 words_of(Known known) { return known.count() + P::count(known.wide); }

    /// The usual message, of `size` words that fill one cell at the most.
    GPULOG_INLINE_ static Gathered<3> read_short(const u32* arguments, u32 wide, u32 size) {
        // Only a wide second argument has padding before it.
        const u32* rest = arguments + (wide >> 1 & 1);
        const auto word = [&](u32 index, const u32* from) { return index < size ? from[index] : 0; };
        return {{word(0, arguments), word(1, rest), word(2, rest)}};
    }

    /// What the catalogue has for a format.
    struct Found {
        Known known;
        /// Whether that is the site of its types only, so that each message brings the format along.
        bool has_own_format;
    };

    /// Its route is unknown if the module is not attached, or the format is null.
    GPULOG_INLINE_ static Found look_up(const char* format) {
        if (P::control() == 0 || !format) return {};
        const u64 table = P::catalogue() + capture::kFormats, key = key_of(mix_text(0, format));
        Known known = Catalogue<P>::peek(table, key);
        if (known.route() == Route::unknown) known = find_format(table, key, format);
        if (known.route() != Route::no_room) return {known, false};
        return {find_types(P::catalogue() + capture::kOthers, format), true};
    }

    /// A call that is ready to be sent.
    struct Measured {
        /// Null if there is nothing to send.
        const u32* entry;
        int result;
        u32 wide = 0, strings = 0, size = 0;
        bool has_own_format = false;
    };

    GPULOG_SHARED_ static Measured measure(const char* format, const u32* arguments, Found found) {
        const Known known = found.known;
        if (known.route() == Route::unknown) return {nullptr, kPassOn};
        const bool is_ours = known.route() == Route::ring || known.route() == Route::nowhere;
        if (!is_ours || (known.count() != 0 && !arguments)) return {nullptr, pass_on()};
        if (known.route() == Route::nowhere || !is_enabled()) return {nullptr, int(known.count())};
        Promoted message{
            found.has_own_format ? format : nullptr, arguments, known.wide, known.strings, known.count(), 0};
        if (!message.measure(known.widths)) return {nullptr, pass_on()};
        const u64 table = P::catalogue() + (found.has_own_format ? capture::kOthers : capture::kFormats);
        return {known.entry(table), int(known.count()), known.wide, known.strings, message.size, found.has_own_format};
    }

    GPULOG_INLINE_ static int pass_on() {
        P::store(P::wide_setting(P::control() + ctl::kFile) + file::kPassedOn, 1);
        return kPassOn;
    }

    /// Whether the filter's text, if it has one, is in the format.
    GPULOG_INLINE_ static bool has_text(const char* format) {
        const u32 length = P::setting(P::catalogue() + capture::kTextLength);
        const u8* wanted = reinterpret_cast<const u8*>(P::catalogue() + capture::kText);
        u32 matched = 0;
        GPULOG_ROLLED_
        while (matched != length && format[matched] != 0) {
            const u32 byte = u8(format[matched]);
            if ((byte - 'A' < 26 ? byte | 0x20 : byte) == wanted[matched]) {
                ++matched;
            } else {
                ++format;
                matched = 0;
            }
        }
        return matched == length;
    }

    /// The route of a format that is not to have a site; otherwise `unknown`.
    GPULOG_INLINE_ static Route route_around(const char* format, Layout layout) {
        if (layout.is_odd) return Route::vendor;
        return *format != 0 && has_text(format) ? Route::unknown : Route::nowhere;
    }

    /// The site of this very format.
    GPULOG_SHARED_ static Known find_format(u64 table, u64 key, const char* format) {
        return Catalogue<P>::find(table, key, [&] {
            const Layout layout = Layout::of(format);
            if (const Route route = route_around(format, layout); route != Route::unknown) {
                return Known::of(route, layout);
            }
            Known known = describe_message(table, format, layout, Format::in_site);
            const bool is_short = (known.strings | known.widths) == 0 && words_of(known) <= record::kCellWords;
            // Before other warps see the entry, so that none of them sleeps until the site has its number.
            const u32 site = known.route() == Route::ring ? announce(known.entry(table)) : 0;
            if (is_short) known.short_site = site;
            return known;
        });
    }

    /// The site that all formats with this one's types share.
    GPULOG_SHARED_ static Known find_types(u64 table, const char* format) {
        const Layout layout = Layout::of(format);
        if (const Route route = route_around(format, layout); route != Route::unknown) return Known::of(route, layout);
        u64 key = 0;
        Scanner scanner(format);
        GPULOG_ROLLED_
        for (u32 index = 0; index < layout.count; ++index) key = mix(key, scanner.next());
        return Catalogue<P>::find(table, key_of(key), [&] {
            const Known known = describe_message(table, format, layout, Format::in_message);
            // As in `find_format`, no other warp is to sleep until the site has its number.
            if (known.route() == Route::ring) announce(known.entry(table));
            return known;
        });
    }

    /// Where a reader finds it.
    enum class Format { in_site, in_message };

    GPULOG_SHARED_ static Known describe_message(u64 table, const char* format, Layout layout, Format where) {
        using Out = EntryWriter<P>;
        const bool travels = where == Format::in_message;
        const String kept = String::measure(format, travels ? 0 : site::kMaxDescriptor);
        const u32 length = Out::kFixedBytes + kept.length + (layout.count + travels) * Out::kArgumentBytes;
        if (length > site::kMaxDescriptor) return Known::of(Route::vendor);
        return Catalogue<P>::add_entry(table, layout, length, [&](Out& out) {
            const u32 flags = travels ? site::kFlagOwnFormat : 0;
            out.number(site::kKindMessage | site::kLevelInfo << 8 | site::kSyntaxVendor << 16 | flags << 24, 4);
            // No line, file or module; then the format; and no condition or exception.
            out.number(0, 8);
            out.text(kept);
            out.number(0, 4);
            out.number(layout.count + travels, 1);
            if (travels) out.argument(types::kTypeCStr);
            Scanner scanner(format);
            GPULOG_ROLLED_
            for (u32 index = 0; index < layout.count; ++index) out.argument(scanner.next());
        });
    }

    /// The entry for this very text or, once a report has texts enough, that of the first in the same `place`. Null if
    /// there is no room.
    GPULOG_SHARED_ static const u32* find_assertion(u64 place, const char* condition, const char* file, u32 line,
                                                    const char* function) {
        const u64 table = P::catalogue() + capture::kOthers;
        const auto describe = [&] { return describe_assertion(table, condition, file, line, function); };
        const Known first = Catalogue<P>::find(table, key_of(place), describe);
        if (first.route() != Route::ring) return nullptr;
        if (may_exit()) return first.entry(table);
        const Known own = Catalogue<P>::find(table, key_of(add_text(place, condition)), [&] {
            const bool is_wanted = P::add(P::catalogue() + capture::kAssertionTexts, 1) < capture::kMaxAssertionTexts;
            if (!is_wanted) return Known::of(Route::nowhere);
            const Known known = describe();
            // A slot holds one text, so the host finds the others in the site table.
            if (known.route() == Route::ring) announce(known.entry(table));
            return known;
        });
        return (own.route() == Route::ring ? own : first).entry(table);
    }

    GPULOG_SHARED_ static u32 announce(const u32* entry) { return Writer<P>::announce_site(entry); }

    /// The function stands where a Rust site has its module.
    GPULOG_SHARED_ static Known describe_assertion(u64 table, const char* condition, const char* file, u32 line,
                                                   const char* function) {
        using Out = EntryWriter<P>;
        u32 room = site::kMaxFailureDescriptor - Out::kFixedBytes;
        // Each gets at most an equal share of the room that is left.
        const auto cut = [&](const char* text, u32 sharers) {
            const String kept = text ? String::measure(text, room / sharers) : String{text, 0};
            return room -= kept.length, kept;
        };
        const String path = cut(file, 3), name = cut(function, 2), claim = cut(condition, 1);
        return Catalogue<P>::add_entry(table, Layout{}, site::kMaxFailureDescriptor - room, [&](Out& out) {
            out.number(site::kKindAssertion | site::kLevelError << 8 | site::kSyntaxVendor << 16, 4);
            out.number(line, 4);
            out.text(path);
            out.text(name);
            // No format; then the condition; and no exception or argument.
            out.number(0, 2);
            out.text(claim);
            out.number(0, 3);
        });
    }
};

}  // namespace gpulog::detail
