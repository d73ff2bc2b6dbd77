//! The end of the ring, and of the lap counter.

use crate::rig::{Rig, holds, site_at};
use gpulog_host::logger::builder::starting_at;
use gpulog_log::{LossCause, MessageExt, WhenFull};
use gpulog_protocol::site::Level;

const CELLS: u64 = 256;
/// The position at which the tag's 30 bits of lap go back to zero.
const LAST_LAP_ENDS: u64 = CELLS << 30;

fn message(serial: u32, cells: u64) -> Vec<u32> {
    (0..(cells as u32 - 3) * 3).map(|word| serial << 8 | word).collect()
}

#[test]
fn records_of_every_size_are_whole_from_every_offset() {
    let site = site_at(1, Level::Info);
    for cells in 3..=CELLS / 8 {
        let start = LAST_LAP_ENDS - CELLS * 3 / 2;
        let mut rig = Rig::new(CELLS, |builder| starting_at(builder, start));
        // With a spacer that makes the step odd, 256 steps start at 256 different offsets.
        let sizes = [cells, 3 + cells % 2].repeat(CELLS as usize);
        for (first, chunk) in (0..).step_by(8).zip(sizes.chunks(8)) {
            let sent: Vec<Vec<u32>> = (first..).zip(chunk).map(|(serial, &cells)| message(serial, cells)).collect();
            sent.iter().for_each(|words| rig.send(site, words));
            let (messages, losses) = rig.flush();
            assert_eq!((messages.len(), losses), (sent.len(), vec![]));
            assert!(
                messages.iter().zip(&sent).all(|(message, words)| holds(message, words)),
                "{cells} cells, from {first}"
            );
        }
        assert!(start + sizes.iter().sum::<u64>() > LAST_LAP_ENDS);
    }
}

#[test]
fn a_record_of_every_size_is_whole_across_the_lap_counters_wrap() {
    let site = site_at(1, Level::Info);
    for cells in 3..=CELLS / 8 {
        for before in [1, 2, 3, cells - 1] {
            let mut rig = Rig::new(CELLS, |builder| starting_at(builder, LAST_LAP_ENDS - before));
            rig.send(site, &message(1, cells));
            let (messages, _) = rig.flush();
            assert!(messages.len() == 1 && holds(&messages[0], &message(1, cells)));
        }
    }
}

#[test]
fn overwriting_keeps_the_newest_in_order_and_counts_the_rest() {
    const SENT: u32 = 50_000;
    let mut rig = Rig::new(CELLS, |builder| starting_at(builder.when_full(WhenFull::Overwrite), LAST_LAP_ENDS - 9_000));
    rig.log.run(1, 1, || (0..SENT).for_each(|i| gpulog_device::dprint!("{} {}", i, !i))).unwrap();
    let (messages, losses) = rig.take();
    let numbers: Vec<u32> = messages.iter().map(|message| message.words()[0]).collect();
    assert!(messages.iter().all(|message| message.words()[1] == !message.words()[0]));
    assert!(numbers.is_sorted_by(|a, b| a < b));
    assert_eq!(numbers.last(), Some(&(SENT - 1)));
    assert!(losses.iter().all(|lost| lost.exact && lost.cause == LossCause::Overwritten));
    assert_eq!(messages.len() as u64 + losses.iter().map(|lost| lost.count).sum::<u64>(), u64::from(SENT));
}
