//! Space that is claimed with one atomic.

use crate::rig::{Rig, holds, seeded, site_at};
use crate::warp::at;
use gpulog_host::logger::builder::starting_at;
use gpulog_log::WhenFull;
use gpulog_protocol::site::Level;
use gpulog_protocol::{control as ctl, grant};
use proptest::prelude::*;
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
