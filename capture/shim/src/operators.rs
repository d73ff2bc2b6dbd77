//! The PyTorch operator of a launch or a graph's node, under `--operators`.

use gpulog_trail::{NotedOperator, OperatorWriter, Source, Ticket};

/// That of the calling thread. `None` outside any operator and module, and while operators are not observed.
pub fn current() -> Option<NotedOperator> {
    gpulog_torch::current_operator(|bytes, call| NotedOperator {
        bytes: bytes.to_vec(),
        source: call.map(|call| call as Source),
    })
}

/// Notes it for a launch whose call is about to be made. It stays out of line, off the path of other runs' launches.
#[inline(never)]
pub fn note(writer: &OperatorWriter, ticket: &Ticket<'_>, can_fail: bool) {
    let Some(entry) = ticket.entry() else { return };
    gpulog_torch::current_operator(|bytes, call| {
        writer.note((entry, ticket.number()), bytes, call.filter(|_| can_fail).map(|call| call as Source));
    });
}
