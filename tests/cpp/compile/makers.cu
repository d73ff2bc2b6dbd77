// Three wrong specializations of `MakeException`.
#include <gpulog/gpulog.hpp>

struct Misnamed {};
template <>
struct gpulog::MakeException<Misnamed> {
    static Misnamed make(const gpulog::Error&);
};

struct NotStatic {};
template <>
struct gpulog::MakeException<NotStatic> {
    NotStatic from(const gpulog::Error&);
};

struct Sliced : std::exception {};
template <>
struct gpulog::MakeException<Sliced> {
    static std::exception from(const gpulog::Error&);
};

__device__ void fail(int way) {
    GPULOG_THROW_IF(way == 0, Misnamed, "a");
    GPULOG_THROW_IF(way == 1, NotStatic, "b");
    GPULOG_THROW_IF_FMT(way == 2, Sliced, "c");
}
