//! Which module holds which under what name, as of one moment, and the paths that follow from that.

use crate::api::Object;
use foldhash::HashMap;

/// The search for the routes between two modules gives up after this many steps.
const MAX_STEPS: usize = 4096;
/// Stands in a path for the names that a shared module has in one place.
const ANY_NAME: &str = "*";

/// A module that has another among its `_modules`.
pub struct Holder {
    pub module: Object,
    pub name: String,
}

/// The holders of each module.
#[derive(Default)]
pub struct Hierarchy(pub HashMap<Object, Vec<Holder>>);

/// What lies between a module and one further out.
enum Route<'a> {
    /// The names, outermost first.
    Names(Vec<&'a str>),
    /// The outer one does not hold the inner.
    Unrelated,
    /// It holds it in ways that one path can't say.
    Ambiguous,
}

/// Where a path starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Start {
    /// At the outermost module that is running.
    Running,
    /// At the outermost module that is known to hold that one. This suits the part of a forward pass that a checkpoint
    /// runs again.
    Holder,
}

impl Hierarchy {
    /// With no `outer`, from the modules that nothing holds.
    fn route(&self, outer: Option<Object>, inner: Object) -> Route<'_> {
        let mut found: Option<Vec<&str>> = None;
        // Each is a way outwards from `inner`, and the module that it has reached.
        let mut pending: Vec<(Vec<&Holder>, Object)> = vec![(Vec::new(), inner)];
        let mut steps = 0;
        while let Some((way, module)) = pending.pop() {
            let holders = self.0.get(&module).map_or(&[][..], Vec::as_slice);
            if outer.map_or(holders.is_empty(), |outer| outer == module) {
                let names = way.iter().rev().map(|holder| holder.name.as_str());
                let merged = found.get_or_insert_with(|| names.clone().collect());
                if merged.len() != way.len() {
                    return Route::Ambiguous;
                }
                merged.iter_mut().zip(names).filter(|(old, new)| *old != new).for_each(|(old, _)| *old = ANY_NAME);
                continue;
            }
            steps += holders.len();
            if steps > MAX_STEPS {
                return Route::Ambiguous;
            }
            // A module may hold one that holds it.
            let is_new = |next: &&Holder| next.module != inner && way.iter().all(|past| past.module != next.module);
            pending.extend(holders.iter().filter(is_new).map(|next| ([&way[..], &[next]].concat(), next.module)));
        }
        found.map_or(Route::Unrelated, Route::Names)
    }

    /// The path of the innermost of these running modules that has one. They are outermost first. It is empty if that
    /// is the module at which paths start.
    pub fn path(&self, running: &[Object], start: Start) -> String {
        let Some((&outermost, inner)) = running.split_first() else { return String::new() };
        let first = match start {
            Start::Running => Vec::new(),
            Start::Holder => match self.route(None, outermost) {
                Route::Names(names) => names,
                Route::Unrelated | Route::Ambiguous => return String::new(),
            },
        };
        let mut named = vec![(outermost, first)];
        for &module in inner {
            // A module may call one that it does not hold, such as a sibling that it was given.
            let mut routes = named.iter().rev().map(|(outer, path)| (path, self.route(Some(*outer), module)));
            if let Some((path, Route::Names(names))) = routes.find(|(_, route)| !matches!(route, Route::Unrelated)) {
                named.push((module, [&path[..], &names].concat()));
            }
        }
        named.last().map(|(_, path)| path.join(".")).unwrap_or_default()
    }
}
