//! Fields that are skipped or converted, and types that implement `Format` by hand.

use std::cell::Cell;
use std::marker::PhantomData;
use std::time::Duration;

use gpulog_device::Format;

/// Stands for another crate's type.
#[derive(Clone, Copy)]
struct Foreign([u8; 2]);

impl Foreign {
    fn sum(&self) -> u32 {
        self.0.iter().copied().map(u32::from).sum()
    }
}

fn first(bytes: &[u8]) -> Option<&u8> {
    bytes.first()
}

#[derive(Format)]
struct Job<'a, Skipped, Converted: AsRef<str>> {
    id: u8,
    #[gpulog(skip)]
    _scratch: Skipped,
    #[gpulog(with = Duration::as_secs_f32)]
    elapsed: Duration,
    #[gpulog(with = "first")]
    head: [u8; 3],
    #[gpulog(with = |name| name.as_ref())]
    name: Converted,
    #[gpulog(with = |foreign| (foreign.sum(), &foreign.0))]
    foreign: &'a Foreign,
}

#[derive(Format)]
enum Step<T> {
    Wait(#[gpulog(skip)] PhantomData<T>, #[gpulog(with = Duration::as_millis)] Duration, u8),
    Done {
        #[gpulog(skip)]
        _result: T,
    },
}

#[derive(Format)]
#[repr(C, packed)]
struct Packed(u8, #[gpulog(skip)] PhantomData<String>, #[gpulog(with = |wide| wide + 1)] u64);

/// What the types above must look like.
#[allow(dead_code)]
mod plain {
    #[derive(Debug)]
    pub struct Job {
        pub id: u8,
        pub elapsed: f32,
        pub head: Option<u8>,
        pub name: &'static str,
        pub foreign: (u32, [u8; 2]),
    }

    #[derive(Debug)]
    pub enum Step {
        Wait(u128, u8),
        Done,
    }
}

#[test]
fn fields_are_skipped_and_converted() {
    let (elapsed, foreign) = (Duration::from_millis(1500), Foreign([3, 4]));
    let job = Job { id: 1, _scratch: foreign, elapsed, head: [7, 8, 9], name: String::from("mesh"), foreign: &foreign };
    let plain = plain::Job { id: 1, elapsed: 1.5, head: Some(7), name: "mesh", foreign: (7, [3, 4]) };
    assert_eq!(message!("{0:?} {0:#06.2?}", job).text(), format!("{plain:?} {plain:#06.2?}"));
    let json = r#""type":"Job","value":{"id":1,"elapsed":1.5,"head":7,"name":"mesh","foreign":[7,[3,4]]}}]"#;
    assert!(message!("{job:?}").json().ends_with(json));

    let steps = [Step::Wait(PhantomData, elapsed, 2), Step::Done { _result: foreign }];
    assert_eq!(message!("{steps:?}").text(), format!("{:?}", [plain::Step::Wait(1500, 2), plain::Step::Done]));
    assert_eq!(message!("{:?}", Packed(1, PhantomData, 2)).text(), "Packed(1, 3)");
}

/// Eight bits after the point.
struct Fixed(i32);

impl Format for Fixed {
    fn format_as(&self) -> impl Format {
        self.0 as f32 / 256.0
    }
}

struct Stack<T, const N: usize> {
    items: [T; N],
    length: Cell<usize>,
}

impl<T: Format, const N: usize> Format for Stack<T, N> {
    fn format_as(&self) -> impl Format {
        &self.items[..self.length.get()]
    }
}

impl Format for Foreign {
    fn format_as(&self) -> impl Format {
        #[derive(Format)]
        struct Foreign {
            low: u8,
            high: Fixed,
        }
        Foreign { low: self.0[0], high: Fixed(self.0[1].into()) }
    }
}

#[test]
fn a_type_prints_as_what_it_converts_to() {
    let sent = message!("{0} {0:+08.2} {0:e} {0:?}", Fixed(384));
    assert_eq!(sent.text(), format!("{0} {0:+08.2} {0:e} {0:?}", 1.5f32));
    assert_eq!(sent.json(), r#"[{"name":null,"type":"f32","value":1.5}]"#);

    let stack = Stack { items: [Some(Fixed(64)), None, None], length: 2.into() };
    assert_eq!(message!("{:?} {}", &&stack, 7).text(), format!("{:?} 7", [Some(0.25), None]));
    let sent = message!("{:?}", [Foreign([1, 128])]);
    assert_eq!(sent.text(), "[Foreign { low: 1, high: 0.5 }]");
    assert!(sent.json().ends_with(r#""value":[{"low":1,"high":0.5}]}]"#));
}

#[test]
fn a_type_parameter_needs_only_format() {
    fn show<T: Format>(value: T) {
        dprint!("{value:.1}");
    }
    assert_eq!(crate::wire::texts(|| show(Fixed(128))), ["0.5"]);
    assert_eq!(crate::wire::texts(|| show("ab")), ["a"]);
}

#[test]
fn a_type_may_be_inferred_after_its_site() {
    let texts = crate::wire::texts(|| {
        let (fixed, number) = (|value| dprint!("{value}"), |value| dprint!("{value:x}"));
        fixed(Fixed(128));
        number(255u8);
        // This sum has a type only once the literals have fallen back to `i32`.
        let one = &1;
        dprint!("{} {}", one + 2, 0.5);
    });
    assert_eq!(texts, ["0.5", "ff", "3 0.5"]);
}
