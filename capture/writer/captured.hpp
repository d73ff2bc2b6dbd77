// A call of the vendor's `printf` or `assert`, sent through the writer that the macros use.
//
// Beside a platform's functions, `P` has `catalogue`, `gate` and `shortcut`, which read the module's symbol.

namespace gpulog::detail {

/// The message of an assertion.
struct NoWords {
    GPULOG_INLINE_ u32 words() const { return 0; }
    template <class Out>
    GPULOG_INLINE_ void encode(Out&) const {}
};

template <class P>
struct Captured {
    /// In place of `printf`'s result: the vendor's function is to take this call.
    static constexpr int kPassOn = -3;

    /// Returns the number of arguments, as the vendor's does.
    GPULOG_INLINE_ static int print(const char* format, const u32* arguments) {
        if (P::shortcut() == 0 || !format) return print_any(format, arguments);
        const u64 table = P::shortcut() + capture::kFormats;
        const Known known = Catalogue<P>::peek(table, key_of(mix_words(0, format)));
        const u32 count = known.count(), size = count + P::count(known.wide);
        const bool is_short = (known.strings | known.widths) == 0 && size <= record::kCellWords;
        if (known.route() != Route::ring || !is_short || (count != 0 && !arguments)) {
            return print_any(format, arguments);
        }
        if (is_enabled()) send_short(known.entry(table), arguments, known.wide, size);
        return int(count);
    }

    /// Reports a failed assertion. It returns in one thread, which is to call the vendor's function.
    GPULOG_INLINE_ static void fail(const char* condition, const char* file, u32 line, const char* function) {
        if (P::control() == 0) return;
        const u64 table = P::catalogue() + capture::kOthers;
        u64 key = line;
        const auto add = [&](const char* text) { key = text ? mix_text(key, text) : mix(key, 1); };
        add(condition), add(file), add(function);
        const Known known = Catalogue<P>::find(
            table, key_of(key), [&] { return describe_assertion(table, condition, file, line, function); });
        if (known.route() != Route::ring) return;
        Failure<P, Traps::always>::send(known.entry(table), NoWords());
        const u32 lanes = P::active();
        const bool leads = P::rank(lanes) == 0;
        if (P::ballot(lanes, leads && P::add(P::catalogue() + capture::kAsserted, 1) == 0) == 0) {
            // If these left, their blocks would pass barriers, and could fault in another way before the launch ends.
            linger<P>(P::kLongestWait);
        }
        if (!leads) P::end_thread();
    }

private:
    GPULOG_INLINE_ static u64 mix_text(u64 hash, const char* text) {
        return P::shortcut() == 0 ? mix_bytes(hash, text) : mix_words(hash, text);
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

    /// The usual message, of `size` words that fill one cell at the most.
    GPULOG_INLINE_ static void send_short(const u32* entry, const u32* arguments, u32 wide, u32 size) {
        // Only a wide second argument has padding before it.
        const u32* rest = arguments + (wide >> 1 & 1);
        const auto word = [&](u32 index, const u32* from) { return index < size ? from[index] : 0; };
        Writer<P>::send(entry, OneCell{{word(0, arguments), word(1, rest), word(2, rest)}});
    }

    GPULOG_SHARED_ static int print_any(const char* format, const u32* arguments) {
        if (P::control() == 0 || !format) return kPassOn;
        u64 table = P::catalogue() + capture::kFormats;
        const u64 key = key_of(mix_text(0, format));
        Known known = Catalogue<P>::peek(table, key);
        if (known.route() == Route::unknown) known = find_format(table, key, format);
        const char* own_format = nullptr;
        if (known.route() == Route::no_room) {
            table = P::catalogue() + capture::kOthers;
            known = find_types(table, own_format = format);
        }
        const bool is_ours = known.route() == Route::ring || known.route() == Route::nowhere;
        if (!is_ours || (known.count() != 0 && !arguments)) return pass_on();
        if (known.route() == Route::ring && is_enabled()) {
            Promoted message{own_format, arguments, known.wide, known.strings, known.count(), 0};
            if (!message.measure(known.widths)) return pass_on();
            Writer<P>::send(known.entry(table), message);
        }
        return int(known.count());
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
            return describe_message(table, format, layout, Format::in_site);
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
        return Catalogue<P>::find(table, key_of(key),
                                  [&] { return describe_message(table, format, layout, Format::in_message); });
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
