// The macro that makes a struct printable by listing its fields.

/// `GPULOG_FIELDS(Cell, index, state)` lets a `{}` placeholder print the listed fields of a struct, up to 32 fields.
/// Put the macro after the struct, in the same namespace.
///
/// For a template, write `template <class T> GPULOG_FIELDS(Cell<T>, index, state)`. If the type contains a comma, put
/// the type in parentheses: `template <class T, int N> GPULOG_FIELDS((Tile<T, N>), cells)`.
#define GPULOG_FIELDS(Type, ...)                                                                                \
    GPULOG_EVERYWHERE_ auto gpulog_fields_(const GPULOG_BARE_(Type) & gpulog_value_,                            \
                                           ::gpulog::detail::Lister & gpulog_out_) {                            \
        struct GpulogNames_ {                                                                                   \
            GPULOG_ANYWHERE_ static constexpr auto type() { return ::gpulog::detail::literal(#Type); }          \
            GPULOG_ANYWHERE_ static constexpr auto fields() { return ::gpulog::detail::literal(#__VA_ARGS__); } \
        };                                                                                                      \
        return ::gpulog::detail::list_fields<GpulogNames_>(gpulog_out_, GPULOG_MEMBERS_(__VA_ARGS__));          \
    }                                                                                                           \
    static_assert(!::gpulog::detail::closes_a_template(::gpulog::detail::literal(#__VA_ARGS__)),                \
                  "gpulog: put a type that has a comma in parentheses: GPULOG_FIELDS((Type<A, B>), field)");

// A type without the parentheses around it, if it has any. `GPULOG_OPEN_` takes them off and leaves its own name, as it
// does where there are none. That name is then pasted into one that stands for nothing.
#define GPULOG_BARE_(Type) GPULOG_EXPAND_AND_DROP_(GPULOG_OPEN_ Type)
#define GPULOG_OPEN_(...) GPULOG_OPEN_ __VA_ARGS__
#define GPULOG_EXPAND_AND_DROP_(...) GPULOG_DROP_(__VA_ARGS__)
#define GPULOG_DROP_(...) GPULOG_DROPPED_##__VA_ARGS__
#define GPULOG_DROPPED_GPULOG_OPEN_

// Puts `gpulog_value_.` before each name.
#define GPULOG_MEMBERS_(...)                                                                                          \
    GPULOG_BY_COUNT_(__VA_ARGS__, 32, 31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14, 13, 12, \
                     11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)                                                            \
    (__VA_ARGS__)
#define GPULOG_BY_COUNT_(_1, _2, _3, _4, _5, _6, _7, _8, _9, _10, _11, _12, _13, _14, _15, _16, _17, _18, _19, _20, \
                         _21, _22, _23, _24, _25, _26, _27, _28, _29, _30, _31, _32, count, ...)                    \
    GPULOG_MEMBERS_##count##_
#define GPULOG_MEMBERS_1_(name) gpulog_value_.name
#define GPULOG_MEMBERS_2_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_1_(__VA_ARGS__)
#define GPULOG_MEMBERS_3_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_2_(__VA_ARGS__)
#define GPULOG_MEMBERS_4_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_3_(__VA_ARGS__)
#define GPULOG_MEMBERS_5_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_4_(__VA_ARGS__)
#define GPULOG_MEMBERS_6_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_5_(__VA_ARGS__)
#define GPULOG_MEMBERS_7_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_6_(__VA_ARGS__)
#define GPULOG_MEMBERS_8_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_7_(__VA_ARGS__)
#define GPULOG_MEMBERS_9_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_8_(__VA_ARGS__)
#define GPULOG_MEMBERS_10_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_9_(__VA_ARGS__)
#define GPULOG_MEMBERS_11_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_10_(__VA_ARGS__)
#define GPULOG_MEMBERS_12_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_11_(__VA_ARGS__)
#define GPULOG_MEMBERS_13_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_12_(__VA_ARGS__)
#define GPULOG_MEMBERS_14_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_13_(__VA_ARGS__)
#define GPULOG_MEMBERS_15_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_14_(__VA_ARGS__)
#define GPULOG_MEMBERS_16_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_15_(__VA_ARGS__)
#define GPULOG_MEMBERS_17_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_16_(__VA_ARGS__)
#define GPULOG_MEMBERS_18_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_17_(__VA_ARGS__)
#define GPULOG_MEMBERS_19_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_18_(__VA_ARGS__)
#define GPULOG_MEMBERS_20_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_19_(__VA_ARGS__)
#define GPULOG_MEMBERS_21_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_20_(__VA_ARGS__)
#define GPULOG_MEMBERS_22_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_21_(__VA_ARGS__)
#define GPULOG_MEMBERS_23_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_22_(__VA_ARGS__)
#define GPULOG_MEMBERS_24_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_23_(__VA_ARGS__)
#define GPULOG_MEMBERS_25_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_24_(__VA_ARGS__)
#define GPULOG_MEMBERS_26_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_25_(__VA_ARGS__)
#define GPULOG_MEMBERS_27_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_26_(__VA_ARGS__)
#define GPULOG_MEMBERS_28_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_27_(__VA_ARGS__)
#define GPULOG_MEMBERS_29_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_28_(__VA_ARGS__)
#define GPULOG_MEMBERS_30_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_29_(__VA_ARGS__)
#define GPULOG_MEMBERS_31_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_30_(__VA_ARGS__)
#define GPULOG_MEMBERS_32_(name, ...) gpulog_value_.name, GPULOG_MEMBERS_31_(__VA_ARGS__)
