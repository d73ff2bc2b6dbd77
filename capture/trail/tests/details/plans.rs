//! Where a graph's markers go and what they prove, on a simulated GPU that runs any node as late as it likes.

use fastrand::Rng;
use gpulog_log::ring::trail::graph_layout::{LANES, Marks};
use gpulog_trail::graphs::{Awaits, Edge, Plan, Role, Shape, Spacing};

pub fn chain(length: usize) -> Shape {
    let edges_into = |node: usize| node.checked_sub(1).map(|from| Edge { from, awaits: Awaits::End });
    Shape((0..length).map(|node| edges_into(node).into_iter().collect()).collect())
}

fn pick<T: Copy>(random: &mut Rng, items: &[T]) -> T {
    items[random.usize(..items.len())]
}

fn shuffled(random: &mut Rng, length: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..length).collect();
    random.shuffle(&mut order);
    order
}

/// The same graph, in which node `n` has the index `places[n]`.
fn renumbered(shape: &Shape, places: &[usize]) -> Shape {
    let mut moved = vec![Vec::new(); places.len()];
    for (edges, &place) in shape.0.iter().zip(places) {
        moved[place] = edges.iter().map(|edge| Edge { from: places[edge.from], ..*edge }).collect();
    }
    Shape(moved)
}

/// Anything from a chain to a wide tangle, with one exit, and its nodes in any order.
fn random_shape(random: &mut Rng) -> Shape {
    let (length, reach, most) = (random.usize(1..=40), random.usize(1..=12), random.usize(1..=3));
    let mut shape = Shape(vec![Vec::new(); length]);
    for node in 1..length {
        for _ in 0..if random.u64(..10) == 0 { 0 } else { random.usize(1..=most) } {
            let from = node.saturating_sub(random.usize(1..=reach));
            let awaits = [Awaits::Start, Awaits::Trigger].get(random.usize(..8)).copied().unwrap_or(Awaits::End);
            if shape.0[node].iter().all(|edge| edge.from != from) {
                shape.0[node].push(Edge { from, awaits });
            }
        }
    }
    for from in 0..length - 1 {
        if shape.0.iter().flatten().all(|edge| edge.from != from) {
            shape.0[length - 1].push(Edge { from, awaits: Awaits::End });
        }
    }
    renumbered(&shape, &shuffled(random, length))
}

/// Whether one or two ordinary edges lead from one node to the other.
fn is_ordered(shape: &Shape, first: usize, second: usize) -> bool {
    let mut before = shape.0[second].iter().filter(|edge| edge.awaits == Awaits::End).map(|edge| edge.from);
    before.any(|node| node == first || shape.0[node].contains(&Edge { from: first, awaits: Awaits::End }))
}

/// The program's nodes, followed by the markers and the launch's last node.
fn with_markers(shape: &Shape, plan: &Plan) -> Shape {
    let end_of = |from| Edge { from, awaits: Awaits::End };
    let (mut marked, mut last) = (shape.clone(), plan.exits.clone());
    for marker in &plan.markers {
        let index = marked.0.len();
        marked.0.push(vec![end_of(marker.after)]);
        for &waiter in &marker.waiters {
            assert!(is_ordered(shape, marker.after, waiter), "a marker orders two of the program's nodes");
            marked.0[waiter].push(end_of(index));
        }
        last.extend(marker.waiters.is_empty().then_some(index));
    }
    marked.0.push(last.into_iter().map(end_of).collect());
    marked
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum State {
    Waiting,
    Running,
    Ended,
}

/// Runs one launch in a random order. After each step, `check` gets the program's nodes that run, and the candidates.
fn simulate(random: &mut Rng, shape: &Shape, plan: &Plan, mut check: impl FnMut(&[usize], &[usize])) {
    let (marked, nodes) = (with_markers(shape, plan), shape.0.len());
    let (mut states, mut passed) = (vec![State::Waiting; marked.0.len()], Marks::default());
    while *states.last().unwrap() == State::Waiting {
        let is_met =
            |edge: &Edge| states[edge.from] >= if edge.awaits == Awaits::End { State::Ended } else { State::Running };
        let can_step = |&node: &usize| match states[node] {
            State::Waiting => marked.0[node].iter().all(is_met),
            State::Running => {
                marked.0[node].iter().all(|edge| edge.awaits == Awaits::Start || states[edge.from] == State::Ended)
            }
            State::Ended => false,
        };
        let node = pick(random, &(0..states.len()).filter(can_step).collect::<Vec<_>>());
        states[node] = if states[node] == State::Waiting { State::Running } else { State::Ended };
        if let Some(marker) = node.checked_sub(nodes).and_then(|index| plan.markers.get(index))
            && states[node] == State::Ended
        {
            assert_eq!(passed[marker.lane] + 1, marker.number, "a lane's markers run out of order");
            passed[marker.lane] = marker.number;
        }
        let running: Vec<usize> = (0..nodes).filter(|&node| states[node] == State::Running).collect();
        let candidates: Vec<usize> = (0..nodes).filter(|&node| plan.windows[node].contains(passed)).collect();
        check(&running, &candidates);
    }
    assert!(states.iter().rev().skip(1).all(|&state| state == State::Ended), "the lanes are cleared too soon");
}

#[test]
fn a_node_that_runs_is_always_a_candidate() {
    let (mut random, mut planned) = (Rng::with_seed(1), 0);
    for round in 0..400 {
        let shape = random_shape(&mut random);
        let kinds = [Role::Kernel, Role::Kernel, Role::Kernel, Role::Other, Role::Idle];
        let roles: Vec<Role> = shape.0.iter().map(|_| pick(&mut random, &kinds)).collect();
        let Some(plan) = Plan::new(&shape, &roles, [Spacing::Tight, Spacing::Loose][round % 2]) else { continue };
        planned += 1;
        simulate(&mut random, &shape, &plan, |running, candidates| {
            assert!(running.iter().all(|node| candidates.contains(node)), "round {round}: {running:?} {candidates:?}");
        });
    }
    assert!(planned > 300, "{planned}");
}

#[test]
fn in_a_chain_there_is_one_candidate() {
    let shape = chain(30);
    let roles: Vec<Role> = (0..30).map(|node| if node % 5 == 2 { Role::Other } else { Role::Kernel }).collect();
    let plan = Plan::new(&shape, &roles, Spacing::Tight).unwrap();
    simulate(&mut Rng::with_seed(2), &shape, &plan, |running, candidates| {
        assert!(candidates.len() == 1 && (running.is_empty() || running == candidates), "{running:?} {candidates:?}");
    });
}

#[test]
fn loose_markers_or_programmatic_edges_leave_two() {
    let mut programmatic = chain(60);
    (1..60).step_by(4).for_each(|node| programmatic.0[node][0].awaits = Awaits::Trigger);
    for (shape, spacing) in [(chain(60), Spacing::Loose), (programmatic, Spacing::Tight)] {
        let plan = Plan::new(&shape, &[Role::Kernel; 60], spacing).unwrap();
        simulate(&mut Rng::with_seed(6), &shape, &plan, |_, candidates| {
            assert!(candidates.len() <= 2, "{candidates:?}");
        });
    }
}

#[test]
fn each_branch_has_at_most_one_candidate() {
    // A root, branches of three nodes, and a node that joins them.
    let end_of = |from| Edge { from, awaits: Awaits::End };
    let mut shape = chain(1 + 3 * LANES);
    (0..LANES).for_each(|branch| shape.0[1 + 3 * branch] = vec![end_of(0)]);
    shape.0.push((1..=LANES).map(|branch| end_of(3 * branch)).collect());
    let plan = Plan::new(&shape, &vec![Role::Kernel; shape.0.len()], Spacing::Tight).unwrap();
    simulate(&mut Rng::with_seed(3), &shape, &plan, |_, candidates| {
        let branch = |node: &usize| node.div_ceil(3);
        assert!(candidates.windows(2).all(|pair| branch(&pair[0]) != branch(&pair[1])), "{candidates:?}");
    });
}

#[test]
fn a_lone_node_a_cycle_and_a_graph_with_two_exits_get_no_markers() {
    let mut cycle = chain(3);
    cycle.0[0].push(Edge { from: 2, awaits: Awaits::End });
    let mut fork = chain(4);
    fork.0[3][0].from = 1;
    for shape in [chain(0), chain(1), cycle, fork] {
        assert_eq!(Plan::new(&shape, &vec![Role::Kernel; shape.0.len()], Spacing::Tight), None);
    }
}

#[test]
fn an_update_pairs_nodes_by_their_edges() {
    let mut random = Rng::with_seed(4);
    for _ in 0..200 {
        // One exit, since those are paired by their order.
        let mut shape = random_shape(&mut random);
        shape.0.push((0..shape.0.len()).map(|from| Edge { from, awaits: Awaits::End }).collect());
        let places = shuffled(&mut random, shape.0.len());
        let mut new = renumbered(&shape, &places);
        assert_eq!(shape.pair_with(&new).as_ref(), Some(&places));
        new.0[*places.last().unwrap()].pop();
        assert_eq!(shape.pair_with(&new), None);
    }
}
