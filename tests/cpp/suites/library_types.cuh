// Cases of the standard library's types in braces. types.cu includes this once for `std` and once for `cuda::std`, with
// `lib` as that namespace and `WHERE` as the side that can use it.

template <class Extra>
struct Sample {
    lib::complex<float> z;
    lib::optional<lib::pair<int, const char*>> found;
    Extra extra;
};
template <class Extra>
GPULOG_FIELDS(Sample<Extra>, z, found, extra)

WHERE inline void print_complex_numbers() {
    using Complex = lib::complex<double>;
    AS_FMT("(1+2i) (-1.5-0i) 2i -2i", "{} {} {} {}", Complex(1, 2), Complex(-1.5, -0.0), Complex(0, 2), Complex(0, -2));
    AS_FMT("(100000+0.0001i) (1e+16+1e-05i)", "{} {}", Complex(1e5, 1e-4), Complex(1e16, 1e-5));
    AS_FMT("(1000000+1e+07i)", "{}", lib::complex<float>(1e6f, 1e7f));
    AS_FMT("(nan-inf i) inf i", "{} {}", Complex(NAN, -INFINITY), Complex(0, INFINITY));
    AS_FMT("(+1.00+2.50i) (1.0e+00+2.5e+00i) (0x1p+0+0x1.4p+1i) (1.+2.5i)", "{0:+.2f} {0:.1e} {0:a} {0:#}",
           Complex(1, 2.5));
    AS_FMT("(1+2i)  |  (1+2i)|*(1+2i)*|00(1+2i)", "{0:8}|{0:>8}|{0:*^8}|{0:08}", Complex(1, 2));
}

WHERE inline void print_tuples_and_optionals() {
    AS_STD(R"((1, "a\n") ('x', 2.5, true) (7) ())", "{} {} {} {}", lib::pair<int, const char*>(1, "a\n"),
           lib::tuple<char, double, bool>('x', 2.5, true), lib::tuple<long>(7), lib::tuple<>());
    const int number = 4;
    AS_STD("(4, (1e+05, -2))", "{}", lib::tuple<const int&, lib::pair<float, short>>(number, {1e5f, short(-2)}));

    using Text = lib::optional<const char*>;
    AS_FMT("optional(7)", "{}", lib::optional<int>(7));
    AS_FMT("none 9", "{} {}", lib::optional<int>(), 9);
    AS_FMT(R"(none optional("b") c)", "{} {} {}", Text(), Text("b"), "c");
    AS_FMT("optional(100000) optional( 1.50) none", "{} {:5.2f} {:5}", lib::optional<double>(1e5),
           lib::optional<float>(1.5f), lib::optional<int>());
    AS_FMT("optional(none)", "{}", lib::optional<lib::optional<int>>(lib::in_place));

    const Sample<lib::tuple<own::Phase, own::Eval<int, 1>>> sample{
        {1, -1}, lib::pair<int, const char*>(2, "b"), {own::Phase::oil, own::Eval<int, 1>{3, {4}}}};
    CASE(R"(Sample { z: (1-1i), found: optional((2, "b")), extra: ("oil", Eval { value: 3, slopes: [4] }) })", "{}",
         sample);
}

#if HAS_SPAN
WHERE inline void print_spans() {
    float numbers[] = {1, 2.5f, 3};
    AS_STD("[1, 2.5, 3] [1.0, 2.5] []", "{} {::.1f} {}", lib::span<float>(numbers),
           lib::span<const float, 2>(numbers, 2), lib::span<float>());
    AS_STD("['a', 'b']", "{}", lib::span<const char>("abc", 2));
    const lib::pair<int, const char*> pairs[] = {{1, "a"}, {2, "bcdef"}};
    AS_STD(R"([(1, "a"), (2, "bcdef")] end)", "{} {}", lib::span<const lib::pair<int, const char*>>(pairs), "end");
    const lib::span<float> rows[] = {{numbers, 1}, {numbers + 1, 2}};
    AS_STD("[[1], [2.5, 3]]", "{}", lib::span<const lib::span<float>>(rows));
    const lib::complex<double> complex[] = {{1, 2}, {3, 4}};
    const lib::optional<short> some[] = {{}, short(-1), {}};
    AS_FMT("[(1+2i), (3+4i)] [none, optional(-1), none]", "{} {}", lib::span<const lib::complex<double>>(complex),
           lib::span<const lib::optional<short>>(some));
}
#endif

#if HAS_STRING_VIEW
WHERE inline void print_string_views() {
    using View = lib::string_view;
    const char* const text = "abcdefghi";
    AS_STD("|b|bcde|bcdefgh|5", "{}|{}|{}|{}|{}", View(), View(text + 1, 1), View(text + 1, 4), View(text + 1, 7), 5);
    AS_STD(R"(  ab "a\u{0}\x{ff}" ("ab", '\u{0}'))", "{:>4.2} {:?} {}", View(text, 9), View("a\0\xff", 3),
           lib::pair<View, char>(View(text, 2), '\0'));
}
#endif

WHERE inline void print_all() {
    print_complex_numbers();
    print_tuples_and_optionals();
#if HAS_SPAN
    print_spans();
#endif
#if HAS_STRING_VIEW
    print_string_views();
#endif
}

#undef WHERE
#undef HAS_SPAN
#undef HAS_STRING_VIEW
