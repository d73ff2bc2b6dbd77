// A site's entry, built while compiling, and its arguments as the values that the writer takes.

namespace gpulog::detail {

/// What a macro says about itself. Each declares a type whose `text()` returns this.
struct SiteText {
    u8 kind, level;
    u32 line;
    Chars file, format, condition, exception;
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

/// Lays out a descriptor of `length` bytes.
template <u32 length>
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

    GPULOG_ANYWHERE_ constexpr EntryWords<entry_words(length)> finish() {
        entry_.words[site::kEntryId / 4] = id_ != 0 ? u32(id_) : 1;
        entry_.words[site::kEntryId / 4 + 1] = u32(id_ >> 32);
        entry_.words[site::kEntryLength / 4] = length;
        return entry_;
    }

private:
    EntryWords<entry_words(length)> entry_{};
    u32 at_ = site::kEntryDescriptor;
    u64 id_ = site::kHashStart;
};

/// The most bytes to read of a string, given the bits of every argument.
GPULOG_EVERYWHERE_ u32 most_bytes(Use use, const u64* bits) {
    if (use.most_from == 0) return use.most;
    const int precision = int(bits[use.most_from - 1]);
    return precision < 0 ? kUnbounded : u32(precision);
}

/// The site `S`, with arguments of the types `A`.
template <class S, class... A>
struct Site {
    static constexpr u32 kCount = sizeof...(A);

    GPULOG_ANYWHERE_ static constexpr Plan make_plan() {
        if (S::text().kind == site::kKindKernel) return {};
        return plan_for<A...>(S::text().format);
    }

    GPULOG_ANYWHERE_ static constexpr u32 length() {
        const SiteText text = S::text();
        return 19 + text.file.length + text.format.length + text.condition.length + text.exception.length + 3 * kCount;
    }

    static constexpr Plan kPlan = make_plan();
    /// Nothing more is compiled for a site that is refused, so that its first error is its only one.
    static constexpr bool kAccepted =
        check_format<kPlan.culprit, typename Nth<kPlan.culprit, A...>::Type, kPlan.fault, S>();
    /// A print of an empty format does nothing.
    static constexpr bool kPrints = kAccepted && S::text().format.length != 0;

    static_assert(length() <= site::kMaxDescriptor, "gpulog: a site's format and file name take at most 60,000 bytes");
    static_assert(S::text().kind == site::kKindMessage || length() <= site::kMaxFailureDescriptor,
                  "gpulog: a failure's format, condition and file name take at most 3,000 bytes");

    GPULOG_ANYWHERE_ static constexpr auto make_entry() {
        constexpr SiteText text = S::text();
        constexpr Plan plan = kPlan;
        const u8 codes[] = {Argument<A>::type.code..., 0};
        EntryBuilder<length()> out;
        out.number(text.kind | text.level << 8 | site::kSyntaxPrintf << 16, 4);
        out.number(text.line, 4);
        out.text(text.file);
        out.text({"", 0});
        out.text(text.format);
        out.text(text.condition);
        out.text(text.exception);
        out.number(kCount, 1);
        for (u32 index = 0; index != kCount; ++index) {
            out.text({"", 0});
            out.number(plan.uses[index].as_string ? types::kTypeCStr : codes[index], 1);
        }
        return out.finish();
    }

    GPULOG_EVERYWHERE_ static const u32* entry() {
        static constexpr auto entry = make_entry();
        return entry.words;
    }

    /// Calls `To::send` with the entry, and a `Scalar` or a `String` for each argument.
    template <class To>
    GPULOG_EVERYWHERE_ static auto send(const A&... args) {
        return send_indexed<To>(typename CountTo<kCount>::Type(), args...);
    }

private:
    template <class To, u32... index>
    GPULOG_EVERYWHERE_ static auto send_indexed(Indices<index...>, const A&... args) {
        [[maybe_unused]] const u64 bits[] = {Argument<A>::bits(args)..., 0};
        return To::send(entry(), value<index, Argument<A>::type.code>(bits)...);
    }

    template <u32 index, u8 code>
    GPULOG_EVERYWHERE_ static auto value(const u64* bits) {
        constexpr Use use = kPlan.uses[index];
        if constexpr (!use.as_string) {
            constexpr bool wide = code == types::kTypeU64 || code == types::kTypeI64 || code == types::kTypeF64;
            return Scalar<(wide || code == types::kTypePointer ? 2 : 1)>{bits[index]};
        } else {
            return String::measure(reinterpret_cast<const char*>(bits[index]), most_bytes(use, bits));
        }
    }
};

}  // namespace gpulog::detail
