// A kernel's name with its template arguments, as in `scale<float, 4>`, made while compiling.
//
// `__func__` lacks the arguments, so they are taken from a signature that the compiler writes:
//
//   nvcc    void ns::scale(T *) [with T = float; int N = 4]
//   clang   void ns::scale(T *) [T = float, N = 4]
//   g++     ... [with Local = ns::scale<float, 4>(float*)::Local]
//
// The last is the name of a type that is local to the kernel. g++ writes the kernel's own signature as nvcc does, but
// lists aliases such as `size_t` among the arguments.

namespace gpulog::detail {

#if defined(__GNUC__) && !defined(__clang__) && !defined(GPULOG_ON_DEVICE_)
#define GPULOG_NAME_KERNEL_(function, signature, Local) \
    ::gpulog::detail::KernelName::from_local_type(function, ::gpulog::detail::signature_with<Local>())
#else
#define GPULOG_NAME_KERNEL_(function, signature, Local) \
    ::gpulog::detail::KernelName::from_signature(function, signature)
#endif

template <class Local>
GPULOG_ANYWHERE_ constexpr const char* signature_with() {
    return __PRETTY_FUNCTION__;
}

class KernelName {
public:
    GPULOG_ANYWHERE_ static constexpr KernelName from_signature(const char* function, const char* signature) {
        KernelName name(function);
        const char* const parameters = behind_name(function, signature);
        if (!parameters || *parameters != '(') return name;
        const char* at = find(parameters, " [");
        u32 arguments = 0;
        while (*at != 0 && *at != ']' && !name.is_cut_) {
            at = find(at, " = ");
            if (*at == 0) break;
            const char *first = at + 3, *last = end_of_argument(first);
            at = last;
            // clang puts a pack in angle brackets.
            if (first[0] == '<' && last[-1] == '>') ++first, --last;
            if (first == last) continue;
            name.append(arguments++ == 0 ? "<" : ", ");
            name.append(first, last);
        }
        if (arguments != 0) name.append(">");
        return name;
    }

    GPULOG_ANYWHERE_ static constexpr KernelName from_local_type(const char* function, const char* signature) {
        KernelName name(function);
        const char* const arguments = behind_name(function, find(signature, " = "));
        if (!arguments || *arguments != '<') return name;
        const char* last = end_of_argument(arguments + 1);
        while (*last == ',') last = end_of_argument(last + 1);
        name.append(arguments, last);
        name.append(">");
        return name;
    }

    GPULOG_ANYWHERE_ constexpr Chars chars() const { return {bytes_, length_}; }

private:
    /// A name is cut after this many bytes. The arguments of CUTLASS's kernels take thousands.
    static constexpr u32 kCutAt = 120;
    /// Past that come the rest of a character, and three dots.
    char bytes_[kCutAt + 6] = {};
    u32 length_ = 0;
    bool is_cut_ = false;

    GPULOG_ANYWHERE_ constexpr explicit KernelName(const char* function) { append(function); }

    /// Appends up to `last`, or to the end of the text.
    GPULOG_ANYWHERE_ constexpr void append(const char* text, const char* last = nullptr) {
        for (; text != last && *text != 0 && !is_cut_; ++text) {
            // That is nvcc's name for `bool`.
            if (*text == '_' && starts_with(text, "__nv_bool")) text += 5;
            const bool continues_a_character = (u8(*text) & 0xc0) == 0x80;
            is_cut_ = length_ >= kCutAt && !continues_a_character;
            if (!is_cut_) bytes_[length_++] = *text;
            for (u32 dot = 0; is_cut_ && dot < 3; ++dot) bytes_[length_++] = '.';
        }
    }

    GPULOG_ANYWHERE_ static constexpr bool starts_with(const char* text, const char* start) {
        for (; *start != 0; ++text, ++start) {
            if (*text != *start) return false;
        }
        return true;
    }

    /// Where `part` begins in `text`, or else the end of `text`.
    GPULOG_ANYWHERE_ static constexpr const char* find(const char* text, const char* part) {
        while (*text != 0 && !(*text == *part && starts_with(text, part))) ++text;
        return text;
    }

    /// The bracket behind the function's name. Null if another bracket comes first, as for a lambda or a member of a
    /// template: the arguments are then not the function's own.
    GPULOG_ANYWHERE_ static constexpr const char* behind_name(const char* function, const char* signature) {
        const char* word = signature;
        for (const char* at = signature; *at != 0; ++at) {
            if (*at == ' ' || *at == ':') word = at + 1;
            if (*at != '<' && *at != '(') continue;
            if (starts_with(at, "<unnamed>") || starts_with(at, "(anonymous namespace)")) continue;
            return starts_with(word, function) && at == word + terminated(function).length ? at : nullptr;
        }
        return nullptr;
    }

    /// The separator or the closing bracket behind the argument that begins here. It reads no more than a name takes.
    GPULOG_ANYWHERE_ static constexpr const char* end_of_argument(const char* text) {
        u32 depth = 0, at = 0;
        for (; text[at] != 0 && at < 2 * kCutAt; ++at) {
            const char next = text[at];
            if (next == '\'' && text[at + 1] != 0 && text[at + 2] == '\'') {
                at += 2;
            } else if (next == '-' && text[at + 1] == '>') {
                ++at;
            } else if (next == '<' || next == '(' || next == '[' || next == '{') {
                ++depth;
            } else if (next == '>' || next == ')' || next == ']' || next == '}') {
                if (depth-- == 0) break;
            } else if ((next == ',' || next == ';') && depth == 0) {
                break;
            }
        }
        return text + at;
    }
};

}  // namespace gpulog::detail
