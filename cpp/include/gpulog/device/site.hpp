// A site's entry, built while compiling.

namespace gpulog::detail {

/// What a macro says about itself. Each declares a type whose `text()` returns this.
struct SiteText {
    u8 kind, level, syntax;
    /// If not zero, only so many of its messages are sent.
    u32 first;
    u32 line;
    Chars file, format, condition, exception;
};

template <long long count>
struct First {
    static_assert(count >= 1 && count <= 0xffffffff, "gpulog: the count must be from 1 to 4,294,967,295");
    static constexpr u32 kCount = u32(count);
};

template <u64 size>
GPULOG_ANYWHERE_ constexpr Chars literal(const char (&text)[size]) {
    return {text, u32(size - 1)};
}

/// Only declared, for `sizeof`: a literal gives 1.
template <u64 size>
GPULOG_ANYWHERE_ u8 one_if_literal(const char (&)[size]);
GPULOG_ANYWHERE_ u32 one_if_literal(...);

GPULOG_ANYWHERE_ constexpr Chars terminated(const char* text) {
    u32 length = 0;
    while (text[length] != 0) ++length;
    return {text, length};
}

GPULOG_ANYWHERE_ constexpr u64 hash_byte(u64 hash, u8 byte) { return (hash ^ byte) * site::kHashFactor; }

GPULOG_ANYWHERE_ constexpr u64 hash_of(Chars text) {
    u64 hash = site::kHashStart;
    for (u32 at = 0; at < text.length; ++at) hash = hash_byte(hash, u8(text.bytes[at]));
    return hash != 0 ? hash : 1;
}

GPULOG_ANYWHERE_ constexpr u32 entry_words(u32 length) { return u32(site::kEntryDescriptor / 4) + (length + 3) / 4; }

template <u32 count>
struct EntryWords {
    alignas(8) u32 words[count];
};

/// Finds a descriptor's length.
struct EntryMeasurer {
    u32 length = 0;

    GPULOG_ANYWHERE_ constexpr void number(u32, u32 bytes) { length += bytes; }
    GPULOG_ANYWHERE_ constexpr void text(Chars text) { length += 2 + text.length; }
};

/// Lays out a descriptor of `length` bytes, with the site's `first` behind it if that is not zero.
template <u32 length, u32 first>
class EntryBuilder {
public:
    GPULOG_ANYWHERE_ constexpr void number(u32 value, u32 bytes) {
        for (; bytes != 0; --bytes, ++at_, value >>= 8) {
            entry_.words[at_ / 4] |= (value & 0xff) << at_ % 4 * 8;
            id_ = hash_byte(id_, u8(value));
        }
    }

    GPULOG_ANYWHERE_ constexpr void text(Chars text) {
        number(text.length, 2);
        for (u32 at = 0; at < text.length; ++at) number(u8(text.bytes[at]), 1);
    }

    GPULOG_ANYWHERE_ constexpr auto finish() {
        if constexpr (first != 0) entry_.words[entry_words(length)] = first;
        entry_.words[site::kEntryId / 4] = id_ != 0 ? u32(id_) : 1;
        entry_.words[site::kEntryId / 4 + 1] = u32(id_ >> 32);
        entry_.words[site::kEntryLength / 4] = length;
        return entry_;
    }

private:
    EntryWords<entry_words(length) + (first != 0)> entry_{};
    u32 at_ = site::kEntryDescriptor;
    u64 id_ = site::kHashStart;
};

template <bool has_braces, class S, class... A>
struct ArgumentsBySyntax : Is<PrintfArguments<S, A...>> {};
template <class S, class... A>
struct ArgumentsBySyntax<true, S, A...> : Is<BraceArguments<S, A...>> {};

/// The site `S`, with arguments of the types `A`.
template <class S, class... A>
struct Site {
    static constexpr bool kHasBraces = S::text().syntax == site::kSyntaxBraces;
    using Arguments = typename ArgumentsBySyntax<kHasBraces, S, A...>::Type;

    static constexpr Plan kPlan = Arguments::kPlan;
    /// Nothing more is compiled for a site that is refused, so that its first error is its only one.
    static constexpr bool kAccepted =
        check_format<kPlan.culprit, typename Nth<kPlan.culprit, A...>::Type, kPlan.fault, S>();
    /// A `printf` of an empty format does nothing.
    static constexpr bool kPrints = kAccepted && (kHasBraces || S::text().format.length != 0);

    template <class Out>
    GPULOG_ANYWHERE_ static constexpr Out describe() {
        constexpr SiteText text = S::text();
        Out out;
        out.number(text.kind | text.level << 8 | text.syntax << 16 | (text.first != 0 ? site::kFlagFirst : 0) << 24, 4);
        out.number(text.line, 4);
        out.text(text.file);
        out.text({"", 0});
        if constexpr (text.kind == site::kKindKernel) {
            constexpr auto name = S::name();
            out.text(name.chars());
        } else {
            out.text(text.format);
        }
        out.text(text.condition);
        out.text(text.exception);
        out.number(sizeof...(A), 1);
        Arguments::describe(out);
        return out;
    }

    GPULOG_EVERYWHERE_ static const u32* entry() {
        constexpr u32 length = describe<EntryMeasurer>().length;
        static_assert(length <= site::kMaxDescriptor,
                      "gpulog: a site's format and file name take at most 60,000 bytes");
        static_assert(S::text().kind == site::kKindMessage || length <= site::kMaxFailureDescriptor,
                      "gpulog: a failure's format, condition and file name take at most 3,000 bytes");
        static constexpr auto entry = describe<EntryBuilder<length, S::text().first>>().finish();
        return entry.words;
    }

    /// Calls `To::send` with the entry and the message.
    template <class To>
    GPULOG_EVERYWHERE_ static auto send(const A&... args) {
        return send_message<To, Arguments, Arguments::kWords, Arguments::kRuns>(entry(), args...);
    }
};

}  // namespace gpulog::detail
