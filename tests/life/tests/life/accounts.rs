//! Whatever happens to a `Logger`, each consumer's written and lost messages add up to those that were sent.

use crate::gpu::{CONTEXT_IS_DESTROYED, Call, Code, DEINITIALIZED, Frees, MISALIGNED_ADDRESS, Rig, quiet};
use gpulog::{Event, LineFormat, OnThrow, Postmortem, Sink, WhenFull, dprint, dthrow};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
enum Step {
    /// It does not wait for the kernel.
    Launch {
        threads: u32,
        each: u32,
        fails: bool,
    },
    Flush,
    Synchronize,
    Check,
    SetFilter,
    Refuse(Call, u32),
}

#[derive(Clone, Copy, Debug)]
enum Ending {
    Dropped,
    /// The context ends first, and with it the device's exact counts.
    After(Code),
}

/// What a sink or a writer does once it has taken so many messages.
#[derive(Clone, Copy, Debug)]
enum Habit {
    Healthy,
    Dawdles,
    /// Once, for longer than it is waited for.
    Stalls(u64),
    Fails(u64),
    Panics(u64),
}

#[derive(Debug, Default)]
struct Account {
    written: u64,
    lost: u64,
    is_exact: bool,
    is_broken: bool,
    /// What notices say that other outputs have lost.
    lost_by_others: u64,
}

impl Account {
    fn add(&mut self, event: &Event) {
        match event {
            Event::Message(_) => self.written += 1,
            Event::Lost(lost) => (self.lost, self.is_exact) = (self.lost + lost.count, self.is_exact && lost.exact),
            Event::Notice(notice) if notice.starts_with("lost ") => {
                self.lost_by_others += notice.split(' ').nth(1).unwrap().replace(',', "").parse::<u64>().unwrap();
            }
            Event::Notice(notice) if notice.contains("more messages may be lost") => self.is_exact = false,
            _ => {}
        }
    }
}

struct Consumer(Habit, Arc<Mutex<Account>>);

impl Consumer {
    fn new(habit: Habit) -> Consumer {
        Consumer(habit, Arc::new(Mutex::new(Account { is_exact: true, ..Account::default() })))
    }

    fn act(&mut self) -> io::Result<()> {
        let written = self.1.lock().unwrap().written;
        match self.0 {
            Habit::Dawdles if written.is_multiple_of(256) => std::thread::sleep(Duration::from_millis(1)),
            Habit::Stalls(after) if written >= after => {
                self.0 = Habit::Healthy;
                std::thread::sleep(Duration::from_millis(1_300));
            }
            Habit::Fails(after) | Habit::Panics(after) if written >= after => {
                self.1.lock().unwrap().is_broken = true;
                if matches!(self.0, Habit::Panics(_)) {
                    std::panic::resume_unwind(Box::new(()));
                }
                return Err(io::Error::other("it is broken"));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Sink for Consumer {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        self.act().map(|()| self.1.lock().unwrap().add(event))
    }
}

impl io::Write for Consumer {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        self.act()?;
        let mut account = self.1.lock().unwrap();
        for line in str::from_utf8(lines).unwrap().lines() {
            account.written += u64::from(line.starts_with("message "));
            if let Some(loss) = line.strip_prefix("gpulog: lost ").filter(|loss| !loss.contains(", which a ")) {
                account.lost += loss.split(' ').next().unwrap().replace(',', "").parse::<u64>().unwrap();
            }
        }
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn step() -> impl Strategy<Value = Step> {
    let call = prop::sample::select(&[Call::Read, Call::Write, Call::Wait][..]);
    prop_oneof![
        5 => (1..6u32, 0..900u32, prop::bool::weighted(0.2)).prop_map(|(threads, each, fails)| Step::Launch { threads, each, fails }),
        4 => prop::sample::select(&[Step::Flush, Step::Synchronize, Step::Check, Step::SetFilter][..]),
        2 => (call, 1..3u32).prop_map(|(call, times)| Step::Refuse(call, times)),
    ]
}

fn habit() -> impl Strategy<Value = Habit> {
    prop_oneof![
        4 => Just(Habit::Healthy),
        3 => Just(Habit::Dawdles),
        1 => (0..500u64).prop_map(Habit::Stalls),
        2 => (0..3_000u64).prop_map(Habit::Fails),
        2 => (0..3_000u64).prop_map(Habit::Panics),
    ]
}

fn ending() -> impl Strategy<Value = Ending> {
    let codes = [MISALIGNED_ADDRESS, CONTEXT_IS_DESTROYED, DEINITIALIZED];
    prop_oneof![3 => Just(Ending::Dropped), 1 => prop::sample::select(codes.to_vec()).prop_map(Ending::After)]
}

/// Returns the messages that it has sent. Any call may fail.
fn take(step: Step, rig: &Rig) -> u64 {
    match step {
        Step::Launch { threads, each, fails } => {
            rig.gpu.launch(threads, move || {
                (0..each).for_each(|number| dprint!("message {number}"));
                if fails {
                    dthrow!("it fails");
                }
            });
            return u64::from(threads * each);
        }
        Step::Flush => drop(rig.log.flush()),
        Step::Synchronize => drop(rig.synchronize()),
        Step::Check => drop(rig.log.check()),
        Step::SetFilter => drop(rig.log.set_filter("debug")),
        Step::Refuse(call, times) => rig.gpu.refuse(call, times),
    }
    0
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(9), failure_persistence: None, max_shrink_time: 30_000, ..Config::default() })]

    #[test]
    fn written_and_lost_add_up_to_sent_for_every_consumer(
        policy in prop::sample::select(&[WhenFull::Wait, WhenFull::Drop, WhenFull::Overwrite][..]),
        capacity in prop::sample::select(&[4u64 << 10, 64 << 10, 4 << 20][..]),
        habits in [habit(), habit(), habit()],
        steps in prop::collection::vec(step(), 1..12),
        ending in ending(),
    ) {
        let ([first, second, writer], saved) = (habits.map(Consumer::new), tempfile::tempdir().unwrap());
        let (accounts, recording) = ([&first, &second, &writer].map(|one| Arc::clone(&one.1)), saved.path().join("run"));
        let builder = quiet().when_full(policy).capacity(capacity).on_throw(OnThrow::Exit).record(&recording);
        let rig = Rig::new(builder.sink(first).sink(second).writer(writer, LineFormat::Plain));
        let mut events = rig.log.subscribe();

        let sent: u64 = steps.iter().map(|&step| take(step, &rig)).sum();
        if let Ending::After(code) = ending {
            rig.gpu.end_with(code);
        }
        let Rig { log, gpu, folder: _folder } = rig;
        drop(log);
        prop_assert_eq!(gpu.frees(), Frees { all: 1, too_soon: 0 });

        let [mut subscriber, mut recorded] = [(); 2].map(|()| Account { is_exact: true, ..Account::default() });
        std::iter::from_fn(|| events.recv()).for_each(|event| subscriber.add(&event));
        Postmortem::open(&recording).unwrap().events().for_each(|event| recorded.add(&event.unwrap()));
        // Without the device's counts, what writers dropped or wrote over is a lower bound, and has to say so.
        let known = subscriber.written + subscriber.lost;
        if matches!(ending, Ending::Dropped) || policy == WhenFull::Wait {
            prop_assert_eq!(known, sent, "{:?}", subscriber);
        } else {
            prop_assert!(known == sent || (known < sent && !subscriber.is_exact), "{:?} of {}", subscriber, sent);
        }
        prop_assert!(policy != WhenFull::Wait || subscriber.lost == 0, "{:?}", subscriber);
        prop_assert_eq!(recorded.written + recorded.lost, known);

        // A broken output can be told nothing, so the others are told what it did not write.
        let mut never_written = 0;
        for account in accounts.iter().map(|account| account.lock().unwrap()) {
            if account.is_broken {
                never_written += subscriber.written - account.written;
                prop_assert!(account.written + account.lost <= known);
            } else {
                prop_assert_eq!(account.written + account.lost, known, "{:?}", account);
            }
        }
        prop_assert_eq!(subscriber.lost_by_others, never_written);
    }
}
