//! Random formats and arguments: the header refuses those in which GCC's `-Wformat` finds a wrong type or length, and
//! the rest give `snprintf`'s text. `GPULOG_SEED` picks other cases.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::Result;
use fastrand::Rng;
use xshell::cmd;

use crate::folder;

const CASES: usize = 3_000;
/// Of those that are accepted. Each is a site, which takes longer to compile.
const PRINTED: usize = 200;

const INTEGERS: &[&str] = &["bool", "char", "unsigned char", "short", "int", "unsigned", "Plain", "wchar_t"];
const LONGS: &[&str] = &["long", "unsigned long", "long long", "unsigned long long"];
const REALS: &[&str] = &["float", "double", "double", "long double"];
const POINTERS: &[&str] = &["const char*", "const char*", "const unsigned char*", "void*", "int*"];

struct Case {
    format: String,
    types: Vec<&'static str>,
    /// Each of `types` that a `*` takes.
    stars: usize,
}

fn case(rng: &mut Rng) -> Case {
    fn pick(rng: &mut Rng, from: &[&'static str]) -> &'static str {
        from[rng.usize(..from.len())]
    }
    let flags: String = (0..rng.usize(..3)).map(|_| pick(rng, &["-", "+", " ", "#", "0", "'"])).collect();
    let width = pick(rng, &["", "", "1", "7", "30", "*"]);
    let precision = pick(rng, &["", "", "", ".", ".0", ".3", ".20", ".*"]);
    let modifier = if rng.bool() { "" } else { pick(rng, &["hh", "h", "l", "l", "ll", "j", "z", "t", "L"]) };
    let letter = char::from(*rng.choice(b"diuoxXccsssspfFeEgGaA").unwrap());
    let likely = match letter {
        's' | 'p' => POINTERS,
        _ if "fega".contains(letter.to_ascii_lowercase()) => REALS,
        _ if modifier.is_empty() || modifier.starts_with('h') || letter == 'c' => INTEGERS,
        _ => LONGS,
    };
    let stars = [width, precision].concat().matches('*').count();
    let mut types: Vec<_> = (0..stars).map(|_| pick(rng, &["int", "int", "int", "unsigned", "long"])).collect();
    let all = [INTEGERS, LONGS, REALS, POINTERS].concat();
    let family = if rng.u8(..8) == 0 { &all } else { likely };
    types.push(pick(rng, family));
    Case { format: format!("<%{flags}{width}{precision}{modifier}{letter}>%%"), types, stars }
}

/// GCC tells `long` from `long long`, which print alike. So it is asked with `l` for every integer of 64 bits.
fn with_one_wide_integer(format: &str) -> String {
    let is_integer = format.contains(['d', 'i', 'u', 'o', 'x', 'X']);
    if is_integer { format.replace("ll", "l").replace('L', "l") } else { format.to_owned() }
}

#[test]
fn formats_agree_with_the_c_library() -> Result<()> {
    let Some(folder) = folder("formats_agree_with_the_c_library", &[])? else { return Ok(()) };
    let seed = std::env::var("GPULOG_SEED").map_or(Ok(6), |seed| seed.parse())?;
    let mut rng = Rng::with_seed(seed);
    let cases: Vec<Case> = (0..CASES).map(|_| case(&mut rng)).collect();

    let mut calls =
        "extern \"C\" int printf(const char*, ...); enum Plain {}; template <class T> T a(); void f() {".to_owned();
    for Case { format, types, .. } in &cases {
        let args: String = types.iter().map(|of| format!(", a<{}>()", of.replace("long long", "long"))).collect();
        let format = with_one_wide_integer(format);
        writeln!(calls, "printf(\"{format}\"{args});")?;
    }
    let warnings = cmd!(folder.sh, "g++ -Wformat -fsyntax-only -xc++ -").stdin(calls + "}").read_stderr()?;
    let line = |warning: &str| warning.strip_prefix("<stdin>:")?.split(':').next()?.parse::<usize>().ok();
    let about_a_type = |warning: &&str| ["expects", "length modifier"].iter().any(|words| warning.contains(words));
    let warned: BTreeSet<usize> = warnings.lines().filter(about_a_type).filter_map(line).collect();
    assert!((CASES / 4..CASES * 3 / 4).contains(&warned.len()), "{} cases got a warning", warned.len());

    let (mut verdicts, mut prints, mut printed) = (String::new(), String::new(), 0);
    for (line, Case { format, types, stars }) in (1..).zip(&cases) {
        let accepted = !warned.contains(&line);
        writeln!(verdicts, "{{\"{format}\", plan_for<{}>, {accepted}}},", types.join(", "))?;
        // A wide character's bytes depend on the locale.
        if accepted && !format.contains("lc") && printed < PRINTED {
            let value = |(index, of)| if index < *stars { format!("{of}(count())") } else { format!("any<{of}>()") };
            let values: Vec<String> = types.iter().enumerate().map(value).collect();
            writeln!(prints, "BOTH(\"{format}\", {})", values.join(", "))?;
            printed += 1;
        }
    }
    assert_eq!(printed, PRINTED);
    folder.sh.write_file(folder.objects.join("verdicts.inc"), verdicts)?;
    folder.sh.write_file(folder.objects.join("prints.inc"), prints)?;
    let program = folder.path("bin/formats")?;
    let compile = folder.compiler("g++").arg("-I").arg(&folder.objects).args(["compile/formats.cpp", "-o"]);
    compile.arg(&program).args(folder.linking()).run()?;
    let report = cmd!(folder.sh, "{program}").arg(seed.to_string()).read()?;
    assert_eq!(report, format!("{} messages", PRINTED * 50), "with seed {seed}");
    Ok(())
}
