//! Writers that die in the middle of a record.

use crate::rig::{Raw, Rig, holds, site_at};
use crate::warp::Lanes;
use gpulog_device::writer;
use gpulog_log::{LossCause, MessageExt};
use gpulog_protocol::site::Level;

/// The texts and the lost count, for three lanes whose record is cut short between two whole ones.
fn around_a_hole(skipped: fn(u64) -> bool, whole_after: bool) -> (Vec<String>, u64) {
    let mut rig = Rig::new(256, |builder| builder);
    let site = site_at(1, Level::Info);
    rig.send(site, &[1]);
    let mut dying = Lanes::new(rig.control, 0b111);
    dying.skipped = skipped;
    dying.run(|lane| writer::write(lane, site, &Raw(&[2])));
    if whole_after {
        rig.send(site, &[3]);
    }
    let (messages, losses) = rig.flush();
    assert!(losses.iter().all(|lost| lost.cause == LossCause::Incomplete && !lost.exact));
    assert!(!rig.log.stats().exact);
    rig.send(site, &[4]);
    let later = rig.flush().0;
    (messages.iter().chain(&later).map(|message| message.text()).collect(), losses.iter().map(|lost| lost.count).sum())
}

#[test]
fn a_record_with_no_cell_is_reported_and_hides_nothing() {
    assert_eq!(around_a_hole(|_| true, true), (vec!["1".into(), "3".into(), "4".into()], 1));
}

#[test]
fn a_record_with_its_header_counts_all_its_lanes() {
    // Each lane stores its header cell before its message, so the last store is a message.
    assert_eq!(around_a_hole(|store| store == 5, true), (vec!["1".into(), "3".into(), "4".into()], 3));
}

#[test]
fn a_hole_at_the_head_is_reported_too() {
    assert_eq!(around_a_hole(|store| store == 0, false), (vec!["1".into(), "4".into()], 1));
}

#[test]
fn a_backlog_that_is_copied_ahead_keeps_its_order_and_its_holes() {
    const SENT: u32 = 40_000;
    let mut rig = Rig::new(1 << 19, |builder| builder);
    let site = site_at(1, Level::Info);
    // The first hole holds the drain up, until the flush finds its writer dead and many batches behind it.
    let is_hole = |number: &u32| number.is_multiple_of(9_001);
    for number in 0..SENT {
        let mut lane = Lanes::new(rig.control, 1);
        lane.skipped = if is_hole(&number) { |_| true } else { |_| false };
        lane.run(|lane| writer::write(lane, site, &Raw(&vec![number; 1 + number as usize % 20])));
    }
    let (messages, losses) = rig.flush();
    assert!(messages.iter().map(|message| message.words()[0]).eq((0..SENT).filter(|number| !is_hole(number))));
    assert!(
        messages.iter().all(|message| holds(message, &vec![message.words()[0]; 1 + message.words()[0] as usize % 20]))
    );
    assert_eq!(losses.iter().map(|lost| lost.count).sum::<u64>(), 5);
}
