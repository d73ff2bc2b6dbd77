//! Warps of many lanes.

use crate::rig::{Raw, Rig, holds, seeded, site_at};
use crate::warp::{LAUNCH, Lanes, WARP};
use gpulog_device::writer;
use gpulog_host::logger::Waited;
use gpulog_host::logger::builder::starting_at;
use gpulog_log::{LossCause, MessageExt, OnThrow};
use gpulog_protocol::site::Level;
use proptest::prelude::*;

fn words(lane: u32, count: u32) -> Vec<u32> {
    (0..count).map(|word| (lane << 16 | word) + 1).collect()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn each_lane_gets_its_own_site_and_words(
        active in prop_oneof![Just(u32::MAX), 1..u32::MAX],
        at_second in prop_oneof![Just(0), any::<u32>()],
        longer in prop_oneof![Just(0), any::<u32>()],
        count in 0..8u32,
        level in prop_oneof![Just(Level::Info), Just(Level::Debug)],
        cells in prop_oneof![Just(256), Just(4_096)],
    ) {
        let mut rig = Rig::new(cells, |builder| builder);
        let sites = [site_at(1, level), site_at(2, level)];
        // Lanes that arrive together run the same code, and so are of one kind: of one cell, or not.
        let count_of = |lane: u32| if count > 3 { count + (longer >> lane & 1) * 5 } else { count };
        // Twice, since a site's first message takes another path.
        for _ in 0..2 {
            Lanes::new(rig.control, active).run(|lane| {
                writer::write(lane, sites[(at_second >> lane.lane & 1) as usize], &Raw(&words(lane.lane, count_of(lane.lane))));
            });
            let (messages, losses) = rig.flush();
            prop_assert_eq!(losses, []);
            prop_assert_eq!(messages.len() as u32, active.count_ones());
            prop_assert_eq!(messages.iter().fold(0, |seen, message| seen | 1 << message.lane()), active);
            for message in &messages {
                let (lane, linear) = (message.lane(), WARP.index * 32 + message.lane());
                prop_assert!(holds(message, &words(lane, count_of(lane))), "{:x?}", message.words());
                prop_assert_eq!(message.line(), 1 + (at_second >> lane & 1));
                prop_assert_eq!((message.block(), message.thread()), (WARP.block, [linear % 16, linear / 16, 0]));
                prop_assert_eq!(message.launch(), LAUNCH);
            }
        }
    }
}

#[test]
fn a_whole_warp_of_pairs_is_packed_at_every_distance_from_the_end() {
    let site = site_at(1, Level::Info);
    for start in 512 - 26..512 {
        let mut rig = Rig::new(512, |builder| starting_at(builder, start));
        Lanes::new(rig.control, u32::MAX).run(|lane| writer::write(lane, site, &Raw(&words(lane.lane, 2))));
        let (messages, _) = rig.flush();
        assert_eq!((messages.len(), messages[0].head().end), (32, start + 25));
        assert!((0..).zip(&messages).all(|(lane, message)| holds(message, &words(lane, 2))));
    }
}

#[test]
fn the_thread_filter_and_the_limit_pick_lanes_out_of_a_warp() {
    // The warp's threads are 96 to 127.
    let mut rig = Rig::new(4_096, |builder| builder.filter("thread=100..110,limit=14"));
    let site = site_at(1, Level::Info);
    for _ in 0..3 {
        Lanes::new(rig.control, u32::MAX).run(|lane| writer::write(lane, site, &Raw(&[lane.lane])));
    }
    let (messages, losses) = rig.flush();
    let lanes: Vec<u32> = messages.iter().map(|message| message.text().parse().unwrap()).collect();
    assert_eq!(lanes, (4..14).chain(4..8).collect::<Vec<u32>>());
    assert_eq!(losses.iter().map(|lost| (lost.cause, lost.count)).collect::<Vec<_>>(), [(LossCause::Limit, 16)]);
}

#[test]
fn lanes_that_are_too_large_are_counted_and_the_rest_arrive() {
    let mut rig = Rig::new(256, |builder| builder);
    let site = site_at(1, Level::Info);
    // A record of this ring has 32 cells, so 87 words fit one and 88 don't.
    Lanes::new(rig.control, 0b11111).run(|lane| writer::write(lane, site, &Raw(&words(lane.lane, 87 + lane.lane % 2))));
    let (messages, losses) = rig.flush();
    assert_eq!(messages.iter().map(MessageExt::lane).collect::<Vec<_>>(), [0, 2, 4]);
    assert_eq!(losses.iter().map(|lost| (lost.cause, lost.count)).collect::<Vec<_>>(), [(LossCause::TooLarge, 2)]);
}

#[test]
fn a_full_site_table_is_counted_and_hides_no_failure() {
    let mut rig = Rig::new(4_096, |builder| builder.on_throw(OnThrow::Exit));
    (0..1_000).for_each(|line| rig.send(site_at(line, Level::Info), &[line]));
    let (messages, losses) = rig.flush();
    assert!(losses.iter().all(|lost| lost.cause == LossCause::SiteTableFull) && !losses.is_empty());
    assert!(messages.iter().all(|message| message.text() == message.line().to_string()) && !messages.is_empty());
    assert_eq!(messages.len() as u64 + losses.iter().map(|lost| lost.count).sum::<u64>(), 1_000);

    let sites = [site_at(2_000, Level::Error), site_at(2_001, Level::Error)];
    Lanes::new(rig.control, 0xff).run(|lane| {
        let state = writer::failure::report(lane, sites[usize::from(lane.lane >= 3)], 0, &Raw(&[lane.lane]));
        assert!(!writer::failure::finish(lane, state));
    });
    let error = gpulog_host::logger::core_of(&rig.log).conclude(Waited::Device(Ok(()))).unwrap_err();
    let mut errors: Vec<_> =
        [&error].into_iter().chain(error.others()).map(|e| (e.line(), e.text(), e.count())).collect();
    errors.sort_unstable();
    assert_eq!(errors, [(Some(2_000), "0", 3), (Some(2_001), "3", 5)]);
}

#[test]
fn a_failure_whose_arguments_pass_its_slot_says_so() {
    let rig = Rig::new(256, |builder| builder.on_throw(OnThrow::Exit));
    let site = site_at(9, Level::Error);
    Lanes::new(rig.control, 1).run(|lane| {
        writer::failure::finish(lane, writer::failure::report(lane, site, 0, &Raw(&[7; 3_000])));
    });
    let error = gpulog_host::logger::core_of(&rig.log).conclude(Waited::Device(Ok(()))).unwrap_err();
    assert_eq!((error.line(), error.text()), (Some(9), "{} <its arguments did not fit an error slot>"));
}
