//! The scenarios, by subject. One passes unless it panics.

use crate::rig::Rig;

type Scenario = (&'static str, fn(&Rig));

/// Lists a module's scenarios: those for both back ends, then those that only make sense on a GPU.
macro_rules! scenarios {
    (both: $($both:ident),*; gpu: $($gpu:ident),*;) => {
        pub const SCENARIOS: [&[$crate::scenarios::Scenario]; 2] =
            [&[$((stringify!($both), $both)),*], &[$((stringify!($gpu), $gpu)),*]];
    };
}

mod console;
mod errors;
mod faults;
mod filters;
mod launches;
mod lifetime;
mod live;
mod outputs;
mod postmortem;
mod ring;
mod switches;
mod types;
mod values;

pub fn all(on_gpu: bool) -> impl Iterator<Item = Scenario> {
    let subjects = [
        values::SCENARIOS,
        types::SCENARIOS,
        ring::SCENARIOS,
        live::SCENARIOS,
        faults::SCENARIOS,
        outputs::SCENARIOS,
        console::SCENARIOS,
        lifetime::SCENARIOS,
        filters::SCENARIOS,
        errors::SCENARIOS,
        switches::SCENARIOS,
        launches::SCENARIOS,
        postmortem::SCENARIOS,
    ];
    subjects.into_iter().flat_map(move |[both, gpu]| both.iter().chain(if on_gpu { gpu } else { &[] })).copied()
}
