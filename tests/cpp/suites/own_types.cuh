// Cases of users' own types in braces, for every compiler. NVRTC is among them, so this file includes nothing.
//
// Each case prints two lines: the one under test, and then the text that it must have.

__host__ __device__ __attribute__((noinline)) inline void print_expected(const char* text) { GPULOG_PRINT("{}", text); }

#define CASE(expected, ...) (GPULOG_PRINT(__VA_ARGS__), print_expected(expected))

namespace own {

template <class T, int N>
struct Eval {
    T value;
    T slopes[N];
};
template <class T, int N>
GPULOG_FIELDS((Eval<T, N>), value, slopes)

/// Its state is private, and it can't be copied.
class Counter {
public:
    __host__ __device__ explicit Counter(int count) : count_(count) {}
    Counter(const Counter&) = delete;

    friend __host__ __device__ int gpulog_format_as(const Counter& counter) { return counter.count_; }

private:
    int count_;
};

enum class Phase { water, oil };
__host__ __device__ inline const char* gpulog_format_as(Phase phase) { return phase == Phase::oil ? "oil" : "water"; }

template <class T>
struct Boxed {
    T inner;
};
template <class T>
__host__ __device__ const T& gpulog_format_as(const Boxed<T>& boxed) {
    return boxed.inner;
}

/// It wipes its text as it ends, so that a message that reads it too late is wrong.
struct Label {
    char text[4];
    int* alive;

    __host__ __device__ Label(char letter, int* count) : text{'#', letter}, alive(count) { ++*alive; }
    __host__ __device__ Label(const Label& other) : Label(other.text[1], other.alive) {}
    __host__ __device__ ~Label() { *static_cast<volatile char*>(text) = '!', --*alive; }
};
__host__ __device__ inline auto& gpulog_format_as(const Label& label) { return label.text; }

struct Well {
    char letter;
    int* labels_alive;

    __host__ __device__ Label label() const { return {letter, labels_alive}; }
};
__host__ __device__ inline Label gpulog_format_as(const Well& well) { return well.label(); }

struct Site {
    Well wells[2];
    Phase phase;

    __host__ __device__ Label first() const { return wells[0].label(); }
};
GPULOG_FIELDS(Site, wells, phase, first())

/// Nothing prints it, so its field needs no way to be shown.
struct Unprinted {
    struct Opaque {
    } part;
};
GPULOG_FIELDS(Unprinted, part)

/// Any enum of this namespace converts to it, and must not be shown as one.
struct Metres {
    __host__ __device__ Metres(int) {}
};
__host__ __device__ inline const char* gpulog_format_as(Metres) { return "metres"; }
enum Plain { three = 3 };

}  // namespace own

namespace foreign {
struct Id {
    long number;
};
}  // namespace foreign

/// Outside the type's namespace.
__host__ __device__ inline long gpulog_format_as(const foreign::Id& id) { return id.number; }

__host__ __device__ inline void print_own_types() {
    using namespace own;
    CASE("Eval { value: 1.5, slopes: [2, 3] }", "{}", Eval<double, 2>{1.5, {2, 3}});
    CASE("0x1f   oil 7", "{:#x} {:>{}} {}", Counter(31), Phase::oil, Counter(5), foreign::Id{7});
    CASE("water metres 3", "{} {} {}", Boxed<Boxed<Phase>>{{Phase::water}}, Metres(1), three);
    int alive = 0;
    const Site site{{{'a', &alive}, {'b', &alive}}, Phase::oil};
    CASE("#a #b", "{} {}", site.wells[0], site.wells[1]);
    CASE(R"(Site { wells: ["#a", "#b"], phase: "oil", first(): "#a" })", "{}", site);
    CASE(R"(["#a", "#b"] [] 0)", "{} {} {}", gpulog::span(site.wells, 2), gpulog::span(site.wells, 0), alive);
    // Four of these fill the stack that a span may take.
    const Eval<int, 63> wide[6] = {};
#define TWENTY "0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, "
#define ZEROS "Eval { value: 0, slopes: [" TWENTY TWENTY TWENTY "0, 0, 0] }, "
    CASE("[" ZEROS ZEROS ZEROS ZEROS "...<2 more elements>] end", "{} {}", gpulog::span(wide, 6), "end");
}

#if defined(__CUDACC__) || defined(__HIP__)
extern "C" __global__ void own_types() { print_own_types(); }
#endif
