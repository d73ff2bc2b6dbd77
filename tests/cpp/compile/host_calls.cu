// Each kernel prints a type through a function that only the host has. nvcc must refuse it, not drop the call.
#include <gpulog/kernels.hpp>

#include <optional>
#include <span>
#include <string_view>
#include <tuple>

struct Local {};
int gpulog_format_as(const Local&);

namespace foreign {
struct Id {};
}  // namespace foreign
int gpulog_format_as(const foreign::Id&);

struct Outer {
    Local inner[2];
};
GPULOG_FIELDS(Outer, inner)

#ifdef CONSTEXPR
__global__ void optional(const std::optional<int>* value) { GPULOG_PRINT("{}", *value); }
__global__ void span(const std::span<int>* value) { GPULOG_PRINT("{}", *value); }
__global__ void view(const std::string_view* value) { GPULOG_PRINT("{}", *value); }
__global__ void tuple(const std::pair<int, std::tuple<int>>* value) { GPULOG_ASSERT_FMT(false, "{}", *value); }
#else
__global__ void nested(Outer value) { GPULOG_PRINT("{}", value); }
__global__ void global(foreign::Id value) { GPULOG_PRINT("{}", value); }
#endif
