//! The section `graphs`, with this file in the place of the markers.

use crate::plans::chain;
use crate::rig::{Rig, TAKES_A_POINTER};
use fastrand::Rng;
use gpulog_log::model::graph::GraphProgress;
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::region::Region;
use gpulog_log::ring::trail::graph_layout::{self as layout, Activity, Turn, Window};
use gpulog_log::ring::trail::packed;
use gpulog_log::ring::trail::reader::{Moment, TrailReader};
use gpulog_trail::graphs::{GraphWriter, NodeCall, Placement, Plan, Role, Spacing};
use gpulog_trail::{CallSite, Operation, Prints, Queueing, StoredLaunch, Traits};

struct Gpu {
    rig: Rig,
    writer: GraphWriter,
    section: Region,
}

/// A chain of kernels. Each node's argument is its number, followed by zeros.
struct Chain {
    activities: Vec<Activity>,
    windows: Vec<Window>,
    arguments: Vec<Vec<u8>>,
    placement: Placement,
    turn: Option<Turn>,
}

fn argument(number: u64, bytes: usize) -> Vec<u8> {
    let mut value = number.to_le_bytes().to_vec();
    value.resize(bytes, 0);
    packed::to_bytes([&value[..]])
}

impl Gpu {
    fn new() -> Gpu {
        let rig = Rig::new();
        let section = rig.trail.sections().get(Section::GRAPHS).unwrap();
        Gpu { writer: GraphWriter::new(rig.trail.clone()).unwrap(), rig, section }
    }

    fn chain(&self, length: usize, argument_bytes: usize) -> Chain {
        Chain {
            activities: vec![Activity::Kernel; length],
            windows: Plan::new(&chain(length), &vec![Role::Kernel; length], Spacing::Tight).unwrap().windows,
            arguments: (1..=length as u64).map(|number| argument(number, argument_bytes)).collect(),
            placement: Placement::default(),
            turn: self.writer.take_slot(),
        }
    }

    /// In a stream of its own unless it finishes. Returns its number.
    fn launch(&self, chain: &mut Chain, finishes: bool) -> u64 {
        let trail = &self.rig.trail;
        let traits = Traits { operation: Operation::Graph, ..Traits::default() };
        let queueing = Queueing { stream: if finishes { 0 } else { trail.launched() + 1 }, may_start_early: false };
        let launch = StoredLaunch { traits, ..StoredLaunch::default() };
        let site = CallSite { tick: self.rig.allocations.now(), ..CallSite::default() };
        let ticket = trail.begin(launch, site, queueing, Prints::Nothing).unwrap();
        let call = |index: usize| NodeCall {
            activity: chain.activities[index],
            symbol: TAKES_A_POINTER,
            arguments: Some(&chain.arguments[index]),
            window: chain.windows[index],
            ..NodeCall::default()
        };
        let (number, nodes) = (ticket.number(), (0..chain.windows.len()).map(|index| Some(call(index))));
        self.writer.note_launch((ticket.entry().unwrap(), number), chain.turn, &mut chain.placement, nodes);
        ticket.launched(|point| {
            if finishes {
                trail.note_passed(point);
            }
            true
        });
        chain.turn.iter_mut().for_each(|turn| turn.earlier += 1);
        number
    }

    /// So many launches have ended, and so many nodes of the next.
    fn run_to(&self, chain: &Chain, launches: u64, nodes: u64) {
        self.section.set(layout::slot_at(chain.turn.unwrap().slot), nodes << 32 | launches);
    }

    fn progress(&self, launch: u64) -> Option<GraphProgress> {
        self.rig.read().details[&launch].graph.clone()
    }

    /// Each candidate's number, with the start of its argument.
    fn candidates(&self, launch: u64) -> Vec<(u32, Option<u64>)> {
        let start = |bytes: &[u8]| u64::from_le_bytes(*bytes.first_chunk().unwrap());
        let nodes = self.progress(launch).unwrap().candidates.into_iter();
        nodes.map(|node| (node.number, node.call.arguments.map(|all| start(&all[0].bytes)))).collect()
    }
}

#[test]
fn each_launch_has_its_own_marks_and_arguments() {
    let gpu = Gpu::new();
    let mut chain = gpu.chain(5, 8);
    let first = gpu.launch(&mut chain, false);
    chain.arguments[2] = argument(33, 8);
    chain.placement.note_change(2);
    let second = gpu.launch(&mut chain, false);
    gpu.run_to(&chain, 0, 2);
    assert_eq!([first, second].map(|launch| gpu.candidates(launch)), [vec![(3, Some(3))], vec![]]);
    gpu.run_to(&chain, 1, 2);
    assert_eq!([first, second].map(|launch| gpu.candidates(launch)), [vec![], vec![(3, Some(33))]]);
}

#[test]
fn a_live_reader_sees_the_markers_move() {
    let gpu = Gpu::new();
    let (mut chain, mut reader) = (gpu.chain(5, 8), TrailReader::new(gpu.rig.trail.sections().clone()));
    let launch = gpu.launch(&mut chain, false);
    for ended in 0..5 {
        gpu.run_to(&chain, 0, ended);
        let trail = reader.read(Moment::LatestPoll);
        assert_eq!(u64::from(trail.details[&launch].graph.as_ref().unwrap().candidates[0].number), ended + 1);
    }
}

#[test]
fn a_node_that_only_waits_is_a_candidate_for_a_hang_and_not_for_a_fault() {
    let gpu = Gpu::new();
    let mut chain = Chain { turn: None, activities: vec![Activity::Wait, Activity::Kernel], ..gpu.chain(2, 8) };
    let launch = gpu.launch(&mut chain, false);
    assert_eq!(gpu.candidates(launch), [(2, Some(2))]);
    let live = TrailReader::new(gpu.rig.trail.sections().clone()).read(Moment::LatestPoll);
    assert_eq!(live.details[&launch].graph.as_ref().unwrap().candidates.len(), 2);
}

#[test]
fn without_markers_only_a_small_graph_lists_its_nodes() {
    let gpu = Gpu::new();
    let listed = |length| {
        let launch = gpu.launch(&mut Chain { turn: None, ..gpu.chain(length, 8) }, false);
        gpu.progress(launch).map(|progress| progress.candidates.len())
    };
    assert_eq!([32, 33].map(listed), [Some(32), None]);
}

#[test]
fn the_room_goes_to_the_graphs_that_are_launched() {
    let gpu = Gpu::new();
    // Together they take the section twice over.
    let mut chains: Vec<Chain> = (0..40).map(|_| gpu.chain(400, 400)).collect();
    let overwritten = gpu.launch(&mut gpu.chain(3, 8), false);
    for chain in &mut chains {
        gpu.launch(chain, true);
    }
    assert_eq!(gpu.progress(overwritten), None);
    let again = gpu.launch(&mut chains[0], false);
    gpu.run_to(&chains[0], 1, 202);
    assert_eq!(gpu.candidates(again), [(203, Some(203))]);

    let end = gpu.section.get(layout::LOG_END);
    for _ in 0..10_000 {
        gpu.launch(&mut chains[0], true);
    }
    assert_eq!(gpu.section.get(layout::LOG_END), end, "a replay writes its nodes again");
}

#[test]
fn a_huge_graph_loses_its_later_arguments_and_then_its_nodes() {
    let gpu = Gpu::new();
    let mut chain = gpu.chain(layout::MAX_NODES, 400);
    let launch = gpu.launch(&mut chain, false);
    assert_eq!(gpu.candidates(launch), [(1, Some(1))]);
    gpu.run_to(&chain, 0, 16_000);
    assert_eq!(gpu.candidates(launch), [(16_001, None)]);
    assert_eq!(gpu.progress(gpu.launch(&mut gpu.chain(layout::MAX_NODES + 1, 8), false)), None);
}

#[test]
fn a_slot_is_used_again_once_its_launches_have_ended() {
    let gpu = Gpu::new();
    let mut chain = gpu.chain(2, 8);
    gpu.launch(&mut chain, false);
    assert_eq!(std::iter::from_fn(|| gpu.writer.take_slot()).count(), layout::MAX_SLOTS as usize - 1);
    gpu.writer.free_slot(chain.turn.unwrap());
    assert_eq!(gpu.writer.take_slot(), None);
    gpu.run_to(&chain, 1, 0);
    assert_eq!(gpu.writer.take_slot(), chain.turn);
}

#[test]
fn damage_gives_few_nodes_or_none() {
    let (gpu, mut random) = (Gpu::new(), Rng::with_seed(5));
    let launch = gpu.launch(&mut gpu.chain(40, 24), false);
    let header = [layout::LOG_END, layout::SLOTS_USED, layout::slot_at(0), layout::slot_at(0) + 8];
    let mut places: Vec<u64> = (0..gpu.section.get(layout::LOG_END)).map(layout::log_at).collect();
    // These few words get about half of the damage.
    places.extend(header.into_iter().chain((0..4).map(|word| layout::launch_at(0) + 8 * word)).cycle().take(500));
    let mut outcomes = [0, 0];
    for _ in 0..300 {
        let mut undo = Vec::new();
        for _ in 0..=random.u64(..4) {
            let at = places[random.usize(..places.len())];
            let was = gpu.section.get(at);
            let damaged = [random.u64(..), was ^ 1 << random.u64(..64), 0, u64::MAX][random.usize(..4)];
            gpu.section.set(at, damaged);
            undo.push((at, was));
        }
        let progress = gpu.progress(launch);
        outcomes[usize::from(progress.is_some())] += 1;
        let is_sound = |found: GraphProgress| {
            found.candidates.len() <= 32 && found.candidates.iter().all(|node| (1..=found.nodes).contains(&node.number))
        };
        assert!(progress.is_none_or(is_sound));
        undo.into_iter().rev().for_each(|(at, was)| gpu.section.set(at, was));
    }
    assert!(outcomes.iter().all(|&count| count > 30), "{outcomes:?}");
}
