//! Space that is claimed with one atomic, and modules of the first release beside that.

use crate::rig::{Rig, attach, holds, seeded, site_at};
use crate::warp::at;
use gpulog_host::logger::builder::starting_at;
use gpulog_log::{Error, ErrorKind, WhenFull};
use gpulog_protocol::site::Level;
use gpulog_protocol::{FIRST_WIRE_VERSION, control as ctl, grant};
use proptest::prelude::*;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

const CELLS: u64 = 256;

fn word(rig: &Rig, offset: u64) -> &AtomicU64 {
    at(rig.control + offset)
}

fn has_grant(rig: &Rig) -> bool {
    grant::is_open(word(rig, ctl::ADMITTED).load(SeqCst))
}

/// Sends records of four cells, each of which has to arrive.
fn send_all(rig: &mut Rig, records: u32) {
    for number in 0..records {
        rig.send(site_at(1, Level::Info), &[number; 3]);
        let (messages, losses) = rig.flush();
        assert!(messages.len() == 1 && holds(&messages[0], &[number; 3]) && losses.is_empty(), "record {number}");
    }
}

fn attach_the_first_release(rig: &Rig) -> Result<(), Error> {
    let module = Box::leak(Box::new([FIRST_WIRE_VERSION.into(), 0, 0].map(AtomicU64::new)));
    // SAFETY: the module is never freed.
    let attached = unsafe { attach(&rig.log, module) }.map(drop);
    assert_eq!(module[1].load(SeqCst), if attached.is_ok() { rig.control } else { 0 });
    attached
}

proptest! {
    #![proptest_config(seeded(2_000))]

    #[test]
    fn a_grant_keeps_its_end_across_a_carry(
        laps in 1..1u64 << 28,
        before_carry in 0..1u64 << 12,
        cells in prop_oneof![4..1u64 << 13, Just(1 << 30)],
        added in 0..1u64 << 14,
    ) {
        let head = (laps << 32) - before_carry;
        let (limit, word) = (head + cells, grant::of(head, head + cells) + added);
        prop_assert!(grant::is_open(word));
        prop_assert_eq!(grant::head(word, limit), head + added);
        prop_assert_eq!(i64::from(grant::room(word)), (limit / 4 * 4) as i64 - (head + added) as i64);
    }
}

/// A grant's end is rounded down, so a lap's last record may find room behind it.
#[test]
fn a_lone_writer_has_a_grant_again_on_every_lap() {
    let mut rig = Rig::new(CELLS, |builder| starting_at(builder, (1 << 32) - CELLS - 9));
    for lap in 0..3 {
        let without = (0..CELLS / 4).filter(|_| {
            send_all(&mut rig, 1);
            !has_grant(&rig)
        });
        assert_eq!(without.count(), 1, "lap {lap}");
    }
}

#[test]
fn overwriting_has_none() {
    assert!(!has_grant(&Rig::new(CELLS, |builder| builder.when_full(WhenFull::Overwrite))));
}

#[test]
fn a_flush_waits_for_the_writer_that_ends_a_grant() {
    let mut rig = Rig::new(CELLS, |builder| builder);
    rig.send(site_at(1, Level::Info), &[7; 3]);
    let before = word(&rig, ctl::ADMITTED).fetch_add(CELLS, SeqCst);
    let head = grant::head(before, 0);
    thread::scope(|scope| {
        let flush = scope.spawn(|| rig.log.flush());
        thread::sleep(Duration::from_millis(50));
        word(&rig, ctl::HEAD).store(head, SeqCst);
        word(&rig, ctl::ADMITTED).store(head, SeqCst);
        flush.join().unwrap().unwrap();
    });
    assert_eq!(rig.take().0.len(), 1);
    send_all(&mut rig, 100);
}

#[test]
fn the_first_release_finds_both_counters_at_the_head_and_never_a_grant() {
    let start = (1 << 32) - 6;
    let mut rig = Rig::new(CELLS, |builder| starting_at(builder, start));
    send_all(&mut rig, 3);
    attach_the_first_release(&rig).unwrap();
    for records in 3..3 * CELLS / 4 {
        assert_eq!([ctl::ADMITTED, ctl::HEAD].map(|offset| word(&rig, offset).load(SeqCst)), [start + 4 * records; 2]);
        send_all(&mut rig, 1);
    }
    assert_eq!(word(&rig, ctl::MAX_USUAL).load(SeqCst) as u32, 32);
}

#[test]
fn the_first_release_is_refused_while_a_kernel_runs() {
    let (mut rig, both) = (Rig::new(CELLS, |builder| builder), Barrier::new(2));
    let refused = thread::scope(|scope| {
        scope.spawn(|| rig.log.run(1, 1, || _ = [both.wait(), both.wait()]).unwrap());
        both.wait();
        let attached = attach_the_first_release(&rig);
        both.wait();
        attached.unwrap_err()
    });
    assert_eq!((refused.kind(), refused.text().contains("only while no kernel runs")), (ErrorKind::Module, true));
    assert!(has_grant(&rig));
    send_all(&mut rig, 100);
    attach_the_first_release(&rig).unwrap();
}

#[test]
fn a_held_grant_is_left_alone() {
    let mut rig = Rig::new(CELLS, |builder| builder.when_full(WhenFull::Drop));
    send_all(&mut rig, 1);
    let before = word(&rig, ctl::ADMITTED).load(SeqCst);
    [ctl::MAY_GRANT, ctl::MAX_USUAL].into_iter().for_each(|offset| word(&rig, offset).store(0, SeqCst));
    rig.send(site_at(1, Level::Info), &[1; 3]);
    assert_eq!(word(&rig, ctl::ADMITTED).load(SeqCst), before);
    let (messages, losses) = rig.flush();
    assert_eq!((messages.len(), losses.iter().map(|lost| lost.count).sum::<u64>()), (0, 1));
}
