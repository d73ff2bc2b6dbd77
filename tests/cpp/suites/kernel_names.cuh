// The names that GPULOG_KERNEL gives. It is a part of scenarios.cu.

namespace names {
template <class A, class B>
struct Two {};

template <int depth>
struct Deep {
    using Type = Two<typename Deep<depth - 1>::Type, typename Deep<depth - 1>::Type>;
};
template <>
struct Deep<0> {
    using Type = int;
};

namespace {
// g++ lists the alias `std::size_t` among the arguments in this kernel's signature.
template <class T, int count, class... More>
__global__ void scale(std::size_t) {
    GPULOG_KERNEL();
    GPULOG_ASSERT(false);
}
}  // namespace

template <char first, char second>
__global__ void brackets(std::size_t) {
    GPULOG_KERNEL();
    GPULOG_ASSERT(false);
}

template <class T>
struct Body {
    __device__ static void apply() {
        GPULOG_KERNEL();
        GPULOG_ASSERT(false);
    }
};

__global__ void call_a_member(std::size_t) { Body<float>::apply(); }
}  // namespace names

TEST(a_kernel_is_named_with_its_template_arguments) {
    using namespace names;
    Recorder log(exiting());
    const auto name_of = [&](void (*kernel)(std::size_t)) {
        return THROWN(gpulog::Error, launch(log, 1, 1, kernel, std::size_t(0))).kernel();
    };
    CHECK_EQ(name_of(scale<float, 4>), "scale<float, 4>");
    CHECK_HAS(log.last_error()->what(), "kernel `scale<float, 4>` failed");
    CHECK_EQ(name_of(scale<Two<int, char>, -1, char, bool>), "scale<names::Two<int, char>, -1, char, bool>");
    CHECK_EQ(name_of(brackets<'>', ','>), "brackets<'>', ','>");
    CHECK_EQ(name_of(call_a_member), "apply");
    // In full, it would be more than a site may take.
    const std::string cut = name_of(scale<Deep<8>::Type, 1>);
    CHECK_HAS(cut, "scale<names::Two<names::Two<");
    CHECK(cut.size() == 123 && cut.substr(120) == "...");
}
