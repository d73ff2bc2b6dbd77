// Types that are shown through a function: the user's `gpulog_format_as`, or a library's accessors. Such a function may
// return a temporary, and may exist on only one side.

/// Stands for a `T` in a call, and makes the compiler look for the function in the global namespace too.
template <class T>
struct GpulogGlobally_ {
    const T& gpulog_value_;

    template <class To, class = typename gpulog::detail::OnlyIf<gpulog::detail::kSame<To, T>>::Type>
    GPULOG_EVERYWHERE_ operator const To&() const {
        return gpulog_value_;
    }
};

// nvcc warns when a function for both sides calls one for the host, even if only host code uses it. This silences the
// warning. In device code such a call would then be dropped without a word, along with all that follows it, so
// `GPULOG_CHECK_CALLS_` has nvcc check each call at the site instead.
#if defined(__NVCC__) && defined(__CUDACC__) && !defined(__CUDACC_RTC__)
#define GPULOG_ON_EITHER_SIDE_ _Pragma("nv_exec_check_disable")
#else
#define GPULOG_ON_EITHER_SIDE_
#endif

// A lambda is for the same side as the function around it, so nvcc refuses here what it would refuse the user.
#define GPULOG_CHECK_CALLS_                                                                     \
    [](auto gpulog_call_) GPULOG_FLAT_ {                                                        \
        using ::gpulog::detail::Call, ::gpulog::detail::by_index::get;                          \
        constexpr Call gpulog_kind_ = decltype(gpulog_call_)::kCall;                            \
        const auto& gpulog_operand_ = *gpulog_call_.operand;                                    \
        if constexpr (gpulog_kind_ == Call::format_as) (void)gpulog_format_as(gpulog_operand_); \
        if constexpr (gpulog_kind_ == Call::size) (void)gpulog_operand_.size();                 \
        if constexpr (gpulog_kind_ == Call::has_value) (void)gpulog_operand_.has_value();       \
        if constexpr (gpulog_kind_ == Call::get) (void)get<0>(gpulog_operand_);                 \
    }

namespace gpulog::detail {

// ---- Temporaries ----
//
// A run points at a value's memory, which the writer reads only after every argument is listed. So a temporary that has
// runs, such as a `std::string` that a function returns, is moved to a room that lasts until the message is sent.

/// Whether a copy is only its bytes, and needs no destructor.
template <class T>
constexpr bool kCopiesTrivially = __is_trivially_constructible(T, const T&);

/// A link in the list of the temporaries that are to be destroyed.
struct Destructible {
    Destructible* older;
    void (*destroy)(Destructible*);
};

template <class T>
struct Temporary : Destructible {
    T value;

    GPULOG_ON_EITHER_SIDE_
    template <class From>
    GPULOG_EVERYWHERE_ explicit Temporary(From&& from) : Destructible(), value(static_cast<From&&>(from)) {}

    GPULOG_ON_EITHER_SIDE_
    GPULOG_EVERYWHERE_ static void destroy_value(Destructible* link) { static_cast<Temporary*>(link)->value.~T(); }

    /// In place of <new>'s, which NVRTC lacks.
    GPULOG_EVERYWHERE_ static void* operator new(decltype(sizeof 0), void* place) { return place; }
};

/// The `Lister` of every argument whose way has a `kRoom`.
struct RoomLister : Lister {
    u8* unused;
    Destructible*& newest;
};

/// The way of a temporary `T` that has runs.
template <class T>
struct Kept : Shown<T> {
    static constexpr u32 kRoom = Shown<T>::kRoom + sizeof(Temporary<T>) + alignof(Temporary<T>) - 1;
    static constexpr u32 kNeeds = Shown<T>::kNeeds | (kCopiesTrivially<T> ? 0 : u32(kDestructors));

    template <class From>
    GPULOG_EVERYWHERE_ static void list(Lister& out, From&& from) {
        RoomLister& room = static_cast<RoomLister&>(out);
        u8* const place = room.unused + (0 - reinterpret_cast<u64>(room.unused)) % alignof(Temporary<T>);
        room.unused = place + sizeof(Temporary<T>);
        Temporary<T>* const kept = new (place) Temporary<T>(static_cast<From&&>(from));
        if constexpr (!kCopiesTrivially<T>) {
            kept->older = room.newest;
            kept->destroy = Temporary<T>::destroy_value;
            room.newest = kept;
        }
        Shown<T>::list(out, kept->value);
    }
};

/// Whether a `T` can have runs in its own memory. What a pointer points at is elsewhere.
template <class T>
constexpr bool kMayHoldRuns = Shown<T>::kRuns != 0 && Shown<T>::kLook != Look::unknown && __is_class(T);

// clang-format off
template <class T, bool = kMayHoldRuns<T>> struct TemporaryChoice : Choice<T> {};
template <class T> struct TemporaryChoice<T, true> : Is<Kept<T>> {};

template <class T> struct ResultChoice : TemporaryChoice<typename Unqualified<T>::Type> {};
template <class T> struct ResultChoice<T&> : Is<Shown<T>> {};
template <class T> struct ResultChoice<T&&> : ResultChoice<T> {};
// clang-format on

/// The way of what a function returns: a reference, or a temporary.
template <class Result>
using ShownResult = typename ResultChoice<Result>::Type;

/// An argument, with the room for its temporaries.
template <class T>
class WithRoom {
public:
    GPULOG_EVERYWHERE_ explicit WithRoom(const T& value) : value_(value) {}
    WithRoom(const WithRoom&) = delete;
    GPULOG_EVERYWHERE_ ~WithRoom() { clear(); }

    GPULOG_EVERYWHERE_ const T& value() const { return value_; }

    GPULOG_EVERYWHERE_ void list(Lister& out) const {
        clear();
        RoomLister with_room{out, room_, newest_};
        Shown<T>::list(with_room, value_);
        out = with_room;
    }

private:
    const T& value_;
    mutable Destructible* newest_ = nullptr;
    mutable u8 room_[Shown<T>::kRoom];

    GPULOG_EVERYWHERE_ void clear() const {
        if constexpr ((Shown<T>::kNeeds & kDestructors) != 0) {
            for (; newest_; newest_ = newest_->older) newest_->destroy(newest_);
        }
    }
};

template <class T>
struct InRoom : Shown<T> {
    static constexpr bool kIsConverted = true;

    GPULOG_EVERYWHERE_ static const T& convert(const WithRoom<T>& argument) { return argument.value(); }
    GPULOG_EVERYWHERE_ static void list(Lister& out, const WithRoom<T>& argument) { argument.list(out); }
};

template <class T>
GPULOG_EVERYWHERE_ decltype(auto) with_room_if_needed(const T& value) {
    if constexpr (Shown<T>::kRoom == 0 || Shown<T>::kLook == Look::unknown) {
        return value;
    } else {
        return WithRoom<T>(value);
    }
}

// ---- Checking calls ----

enum class Call : u8 { format_as, size, has_value, get };

/// Tells the lambda of `GPULOG_CHECK_CALLS_` to make a call. It is compiled, and never run.
template <Call call, class Operand>
struct CallOn {
    static constexpr Call kCall = call;
    const Operand* operand;
};

/// Not `constexpr`, so that nvcc takes what it guards for reachable, and checks it.
GPULOG_EVERYWHERE_ bool never() { return false; }

template <class Check>
GPULOG_EVERYWHERE_ void check_calls(TypeList<>, Check) {}

/// Has `check` compile every call that these ways make.
GPULOG_ON_EITHER_SIDE_
template <class Way, class... Others, class Check>
GPULOG_EVERYWHERE_ void check_calls(TypeList<Way, Others...>, Check check) {
    if constexpr (!kSame<typename Way::Calls, void>) check(typename Way::Calls());
    if constexpr ((Way::kNeeds & kCallCheck) != 0) check_calls(typename Way::Parts(), check);
    check_calls(TypeList<Others...>(), check);
}

// ---- gpulog_format_as ----

namespace unconverted {

struct Anything {
    template <class T>
    GPULOG_ANYWHERE_ Anything(const T&);
};

/// It makes a call ambiguous if the best other function is for a type that `T` merely converts to.
GPULOG_ANYWHERE_ void gpulog_format_as(Anything) = delete;

/// Whether the namespace of `T` has a function for it.
template <class T, class = void>
constexpr bool kConvertsLocally = false;
template <class T>
constexpr bool kConvertsLocally<T, decltype(void(gpulog_format_as(some<T>())))> = true;

}  // namespace unconverted

template <class T, class = void>
constexpr bool kConvertsGlobally = false;
template <class T>
constexpr bool kConvertsGlobally<T, decltype(void(gpulog_format_as(some<GpulogGlobally_<T>>())))> = true;

/// `Operand` is what the function is called with: `T`, or its stand-in.
template <class T, class Operand, class Result = decltype(gpulog_format_as(some<Operand>()))>
struct Converted : ShownResult<Result> {
    static constexpr Element kElement = Element::none;
    static constexpr u32 kNeeds = ShownResult<Result>::kNeeds | kCallCheck;
    static constexpr bool kIsConverted = true;
    using Parts = TypeList<ShownResult<Result>>;
    using Calls = CallOn<Call::format_as, Operand>;

    GPULOG_ON_EITHER_SIDE_
    GPULOG_EVERYWHERE_ static Result convert(const T& value) {
        if constexpr (kSame<Operand, T>) {
            return gpulog_format_as(value);
        } else {
            return gpulog_format_as(Operand{value});
        }
    }

    GPULOG_ON_EITHER_SIDE_
    GPULOG_EVERYWHERE_ static void list(Lister& out, const T& value) { ShownResult<Result>::list(out, convert(value)); }
};

template <class T, class Operand>
GPULOG_ANYWHERE_ constexpr auto choose_converted() {
    using Result = typename Unqualified<decltype(gpulog_format_as(some<Operand>()))>::Type;
    if constexpr (kSame<Result, void> || kSame<Result, T>) {
        return Is<Unknown<T, Refusal::converts_to_nothing>>();
    } else {
        return Is<Converted<T, Operand>>();
    }
}

}  // namespace gpulog::detail
