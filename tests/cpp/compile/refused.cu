// Each line that ends in a comment must fail to compile, with that text.
#include <gpulog/gpulog.hpp>

#define EIGHT(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

#include <optional>
#include <variant>

struct Cell {};

struct Three {
    float x, y, z;
};

struct Same {};
__host__ __device__ Same gpulog_format_as(Same);

template <class T>
using Deep = T[1][1][1][1][1][1][1][1][1];

__host__ __device__ void refused(int number, int* pointer, Cell cell, const Deep<Deep<int>>& deep) {
    GPULOG_PRINTF("%d", 1.5);                                    // type does not match its conversion: write %f
    GPULOG_PRINTF("%d %d", number, 1L);                          // write %ld
    GPULOG_PRINTF("%lld", number);                               // write %d
    GPULOG_PRINTF("%s", pointer);                                // write %p
    GPULOG_PRINTF("%d", "text");                                 // write %s
    GPULOG_PRINTF("%d", Cell());                                 // no conversion can print it
    GPULOG_PRINTF("%d %d", number);                              // needs more arguments
    GPULOG_PRINTF("%d", number, number);                         // leaves an argument unused
    GPULOG_PRINTF("%n", pointer);                                // %n is refused
    GPULOG_PRINTF("100%");                                       // unknown conversion
    GPULOG_PRINTF("%hf", 1.5);                                   // a length modifier
    GPULOG_PRINTF("%*d", 1.5, number);                           // needs an int
    GPULOG_PRINTF("%70000d", number);                            // limit of 65535
    GPULOG_PRINTF("%1$d %d", number, number);                    // numbers some arguments and not others
    GPULOG_PRINTF("a\0b");                                       // holds a zero byte
    GPULOG_THROW_IF(number, std::runtime_error, "%ls", L"x");    // wide strings are refused
    GPULOG_ASSERT(number, "%d", EIGHT(EIGHT(number)), 65);       // at most 64 arguments
    GPULOG_PRINT("{} }", number);                                // not part of a placeholder
    GPULOG_PRINT("{name}", number);                              // not part of a placeholder
    GPULOG_PRINT("%d", number);                                  // leaves an argument unused
    GPULOG_PRINT("{} {}", number);                               // needs more arguments
    GPULOG_PRINT("{0} {}", number);                              // numbers some arguments and not others
    GPULOG_PRINT("{:f}", number);                                // letter does not match
    GPULOG_PRINT("{:.2}", number);                               // only floats and strings
    GPULOG_PRINT("{:{}}", number, 1.5);                          // needs an integer
    GPULOG_ASSERT_FMT(number, "{}", Cell());                     // with GPULOG_FIELDS
    GPULOG_PRINT("{}", gpulog::span(&cell, 1));                  // gpulog_format_as(const Type&)
    GPULOG_PRINT("{}", Same());                                  // must return a value of another type
    GPULOG_PRINT("{}", deep);                                    // nest more than 16 deep
    GPULOG_PRINT("{}", gpulog::as_complex(Three()));             // a vector of two
}

void refused_on_the_host(std::optional<Cell> cell, std::variant<int, float> either, std::wstring wide) {
    GPULOG_PRINT("{}", cell);                                    // can't show this type
    GPULOG_PRINT("{}", either);                                  // can't show this type
    GPULOG_PRINT("{}", std::vector<int>());                      // pass gpulog::span(data, size)
    GPULOG_PRINT("{}", wide);                                    // only strings of char
    GPULOG_PRINTF("%s", std::string_view());                     // or use GPULOG_PRINT and {}
}
