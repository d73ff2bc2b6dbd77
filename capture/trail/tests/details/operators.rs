//! The operators of launches and of graphs' nodes.

use crate::rig::Rig;
use fastrand::Rng;
use gpulog_log::model::operator::{BadValue, Operator};
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::trail::operators::{BorrowedInput, BorrowedOperator};
use gpulog_log::ring::trail::packed;
use gpulog_log::ring::trail::reader::{Moment, TrailReader};
use gpulog_trail::graphs::{GraphWriter, NodeCall, Placement};
use gpulog_trail::{CallSite, NotedOperator, Operation, Prints, Queueing, StoredLaunch, Traits};
use std::sync::Arc;

fn with_borrowed<R>(number: u64, work: impl FnOnce(BorrowedOperator) -> R) -> R {
    let shape = [number.cast_signed()];
    work(BorrowedOperator {
        name: Some("aten::take"),
        module: Some(&format!("layers.{number}")),
        inputs: &[BorrowedInput { name: "self".into(), dtype: Some("int64"), shape: Some(&shape) }],
        unlisted: 2,
        backward: Some("TakeBackward0"),
        is_recomputed: true,
        is_compiled: false,
    })
}

fn operator(number: u64) -> Operator {
    with_borrowed(number, |operator| operator.to_operator())
}

/// Its source is that number.
fn noted(number: u64) -> NotedOperator {
    let bytes = with_borrowed(number, |operator| operator.encode_in(&mut Vec::new()).unwrap().to_vec());
    NotedOperator { bytes, source: Some(Arc::new(number)) }
}

/// A launch in a stream of its own unless it finishes. `note` gets its entry and its number, which is returned.
fn launch(rig: &Rig, operation: Operation, finishes: bool, note: impl FnOnce((u64, u64))) -> u64 {
    let launch = StoredLaunch { traits: Traits { operation, ..Traits::default() }, ..StoredLaunch::default() };
    let queueing = Queueing { stream: if finishes { 0 } else { rig.trail.launched() + 1 }, may_start_early: false };
    let site = CallSite { tick: rig.allocations.now(), ..CallSite::default() };
    let ticket = rig.trail.begin(launch, site, queueing, Prints::Nothing).unwrap();
    let number = ticket.number();
    note((ticket.entry().unwrap(), number));
    ticket.launched(|point| {
        if finishes {
            rig.trail.note_passed(point);
        }
        true
    });
    number
}

fn launch_kernel(rig: &Rig, finishes: bool) -> u64 {
    launch(rig, Operation::Kernel, finishes, |at| {
        let NotedOperator { bytes, source } = noted(at.1);
        rig.trail.operators().unwrap().note(at, &bytes, source);
    })
}

fn read(rig: &Rig, launch: u64) -> Operator {
    rig.read().details[&launch].call.operator.clone().unwrap()
}

fn source(rig: &Rig, launch: u64, node: Option<u32>) -> Option<u64> {
    rig.trail.operators()?.source_of(launch, node)?.downcast_ref().copied()
}

fn with_bad_value() -> Operator {
    Operator { name: Some("aten::inner".to_owned()), bad_value: Some(BadValue::default()), ..Operator::default() }
}

#[test]
fn a_launch_has_its_own_operator_or_none() {
    let rig = Rig::new();
    let hung = launch_kernel(&rig, false);
    (0..9_000).for_each(|_| _ = launch_kernel(&rig, true));
    let (plain, last) = (launch(&rig, Operation::Kernel, false, |_| ()), launch_kernel(&rig, false));
    assert_eq!([hung, plain, last].map(|one| read(&rig, one)), [operator(hung), Operator::default(), operator(last)]);
    assert_eq!([hung, plain, last].map(|one| source(&rig, one, None)), [Some(hung), None, Some(last)]);
    (0..30_000).for_each(|_| _ = launch_kernel(&rig, true));
    assert_eq!(read(&rig, hung), Operator::default());
}

#[test]
fn a_finding_joins_its_launch_even_if_that_was_read_before() {
    let rig = Rig::new();
    let [first, second] = [(); 2].map(|()| launch_kernel(&rig, false));
    let (mut reader, writer) = (TrailReader::new(rig.trail.sections().clone()), rig.trail.operators().unwrap());
    reader.read(Moment::Failure);
    (100..200).for_each(|earlier| writer.note_finding(earlier, None, &with_bad_value()));
    let no_bad_value = Some("why".to_owned());
    writer.note_finding(first, None, &Operator { no_bad_value: no_bad_value.clone(), ..Operator::default() });
    writer.note_finding(second, None, &with_bad_value());
    let trail = reader.read(Moment::Failure);
    assert_eq!(trail.details[&first].call.operator, Some(Operator { no_bad_value, ..operator(first) }));
    let Operator { name, inputs, unlisted, bad_value, .. } = with_bad_value();
    let expected = Operator { name, inputs, unlisted, bad_value, ..operator(second) };
    assert_eq!(trail.details[&second].call.operator, Some(expected));
}

#[test]
fn a_node_keeps_its_operator_through_any_number_of_other_launches() {
    let rig = Rig::new();
    let (writer, mut placement) = (GraphWriter::new(rig.trail.clone()).unwrap(), Placement::default());
    let (operators, arguments) = ([Some(noted(1)), None, Some(noted(3))], packed::to_bytes([&[7; 12][..]]));
    let mut replay = |finishes| {
        let nodes = operators.iter().enumerate().map(|(index, operator)| {
            let arguments = (index != 0).then_some(&arguments[..]);
            Some(NodeCall { operator: operator.as_ref(), arguments, can_fail: index != 0, ..NodeCall::default() })
        });
        launch(&rig, Operation::Graph, finishes, |at| writer.note_launch(at, None, &mut placement, nodes))
    };
    replay(true);
    (0..30_000).for_each(|_| _ = launch_kernel(&rig, true));
    let graph = replay(false);
    let nodes = || rig.read().details[&graph].graph.clone().unwrap().candidates;
    let found = Vec::from_iter(nodes().into_iter().map(|node| node.call.operator.unwrap()));
    assert_eq!(found, [operator(1), Operator::default(), operator(3)]);
    assert_eq!(nodes()[2].call.arguments.as_ref().unwrap()[0].bytes, [7; 12]);
    assert_eq!([1, 2, 3].map(|node| source(&rig, graph, Some(node))), [None, None, Some(3)]);
    rig.trail.operators().unwrap().note_finding(graph, Some(3), &with_bad_value());
    let is_bad = nodes().into_iter().map(|node| node.call.operator.unwrap().bad_value.is_some());
    assert_eq!(Vec::from_iter(is_bad), [false, false, true]);
}

#[test]
fn damage_never_gives_another_operator() {
    let (rig, mut random) = (Rig::new(), Rng::with_seed(23));
    let launches = [(); 3].map(|()| launch_kernel(&rig, false));
    let section = rig.trail.sections().get(Section::OPERATORS).unwrap();
    let used = Vec::from_iter((0..section.bytes()).step_by(8).filter(|&at| section.get(at) != 0));
    for at in used {
        let word = section.get(at);
        section.set(at, word ^ 1 << random.u64(..64));
        let trail = rig.read();
        let found = launches.map(|one| (one, trail.details[&one].call.operator.clone().unwrap()));
        assert!(found.iter().all(|(one, found)| *found == operator(*one) || *found == Operator::default()));
        section.set(at, word);
    }
}
