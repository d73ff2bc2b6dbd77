//! Where a graph's markers go, and what each proves.
//!
//! A marker waits for the end of one node, and later nodes wait for the marker. So a marker that has run shows that its
//! node has ended, and one that has not shows that those later nodes have not begun. Both hold however late it is. The
//! program's edges all stay, and a marker orders no two of its nodes that were not in that order already.

use super::shape::{Awaits, Shape};
use gpulog_log::ring::trail::graph_layout::{LANES, Marks, Window};

/// What a node does, as far as that decides on its marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It runs a kernel.
    Kernel,
    /// It can fault or hang in another way.
    Other,
    /// It can't.
    Idle,
}

/// Which nodes wait for a marker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spacing {
    /// Those that follow its node, so a chain has one candidate. Only programmatic edges make this cheap.
    Tight,
    /// Those that follow these, so the marker runs beside a node, and a chain has two candidates.
    Loose,
}

/// A node to be added, which stores its number in its lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    /// The node whose end it waits for.
    pub after: usize,
    /// The nodes that are to wait for the marker.
    pub waiters: Vec<usize>,
    /// Below [`LANES`].
    pub lane: usize,
    /// Its place in its lane, from one.
    pub number: u16,
    /// Whether it may wait on the GPU while its node runs, which hides the time of its launch. A plan starts without.
    pub starts_early: bool,
}

/// The markers of one graph. The launch's last node is to wait for `exits`, and for the markers with no waiters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// Each comes after those that it waits for.
    pub markers: Vec<Marker>,
    /// The nodes whose end nothing else waits for.
    pub exits: Vec<usize>,
    /// A node that no other waits for.
    pub last: usize,
    /// For each node.
    pub windows: Vec<Window>,
}

fn latest(one: Marks, other: Marks) -> Marks {
    std::array::from_fn(|lane| one[lane].max(other[lane]))
}

/// Zero stands for no marker here.
fn earliest(one: Marks, other: Marks) -> Marks {
    std::array::from_fn(|lane| one[lane].wrapping_sub(1).min(other[lane].wrapping_sub(1)).wrapping_add(1))
}

impl Plan {
    /// `None` if no marker would tell anything, or if the edges form a cycle. There are fewer than 65,536 nodes.
    ///
    /// A graph with several exits gets none either. The launch's last node would join them in an order of gpulog's, and
    /// so change how an update pairs them.
    pub fn new(shape: &Shape, roles: &[Role], spacing: Spacing) -> Option<Plan> {
        if !shape.has_one_exit() {
            return None;
        }
        let (order, dependents) = (shape.topological_order()?, shape.dependents());
        let mut plan = Plan {
            markers: Vec::new(),
            exits: Vec::new(),
            last: *order.last()?,
            windows: vec![Window::default(); roles.len()],
        };
        // The last marker of each lane so far.
        let mut issued = Marks::default();
        let followers = |node: usize| dependents[node].iter().filter(|it| it.1 == Awaits::End).map(|it| it.0);
        for &node in &order {
            let Window { opens, .. } = plan.windows[node];
            let mut waiters: Vec<usize> = match spacing {
                Spacing::Tight => followers(node).collect(),
                Spacing::Loose => followers(node).flat_map(followers).collect(),
            };
            waiters.sort_unstable();
            waiters.dedup();
            let is_awaited = dependents[node].iter().any(|&(_, awaits)| awaits != Awaits::Start);
            let is_wanted = match roles[node] {
                _ if dependents[node].is_empty() => false,
                // With only programmatic dependents, a marker would hold them up or run off the chain. Theirs serve.
                Role::Kernel => followers(node).next().is_some() || !is_awaited,
                // A marker needs room on the GPU, so it goes only beside a kernel, which needs as much.
                Role::Other => !waiters.is_empty() && waiters.iter().all(|&waiter| roles[waiter] == Role::Kernel),
                Role::Idle => false,
            };
            // A lane's markers must run in order, so a node can only continue a lane whose last marker it waits for.
            match (0..LANES).find(|&lane| opens[lane] == issued[lane]).filter(|_| is_wanted) {
                Some(lane) => {
                    issued[lane] += 1;
                    plan.windows[node].closes[lane] = issued[lane];
                    waiters.iter().for_each(|&waiter| plan.windows[waiter].opens[lane] = issued[lane]);
                    plan.markers.push(Marker { after: node, waiters, lane, number: issued[lane], starts_early: false });
                }
                None if !is_awaited => plan.exits.push(node),
                None => {}
            }
            for &(dependent, _) in &dependents[node] {
                plan.windows[dependent].opens = latest(plan.windows[dependent].opens, opens);
            }
        }

        // For each node, the markers that can run only once it has started.
        let mut started = vec![Marks::default(); roles.len()];
        for &node in order.iter().rev() {
            let mut closes = plan.windows[node].closes;
            for &(dependent, awaits) in &dependents[node] {
                match awaits {
                    Awaits::End => closes = earliest(closes, started[dependent]),
                    Awaits::Trigger => closes = earliest(closes, plan.windows[dependent].closes),
                    Awaits::Start => {}
                }
                started[node] = earliest(started[node], started[dependent]);
            }
            (plan.windows[node].closes, started[node]) = (closes, earliest(started[node], closes));
        }
        (!plan.markers.is_empty()).then_some(plan)
    }
}
