//! One [`Schema`] for each operator, node and region that the process has run. They are never freed.

use crate::bad_values::has_rules;
use crate::schema::{Kind, Schema};
use foldhash::HashMap;
use gpulog_process::fork::Inherited;

/// Past this many, every new name is the one region `(too many names)`.
const MAX_SCHEMAS: usize = 16384;

#[derive(Default)]
struct Table {
    /// By an operator's whole schema, and by another kind's name.
    known: HashMap<(Kind, String), &'static Schema>,
    overflow: Option<&'static Schema>,
}

static TABLE: Inherited<Option<Table>> = Inherited::new(None);

/// `make` is called if none is known by this text.
fn intern(kind: Kind, text: &str, make: impl FnOnce() -> Schema) -> &'static Schema {
    let key = (kind, text.to_owned());
    TABLE.with(|table| {
        let Table { known, overflow } = table.get_or_insert_default();
        if known.len() == MAX_SCHEMAS && !known.contains_key(&key) {
            return *overflow
                .get_or_insert_with(|| Box::leak(Box::new(Schema::named(Kind::Region, "(too many names)"))));
        }
        *known.entry(key).or_insert_with(|| Box::leak(Box::new(make())))
    })
}

/// A schema, with what each of its calls needs to know. To ask the schema itself would cost a miss of the cache.
#[derive(Clone, Copy)]
pub struct Known {
    pub schema: &'static Schema,
    /// Whether it is one of PyTorch's own operators, which are never removed.
    pub is_builtin: bool,
    pub has_rules: bool,
}

/// The schemas that one thread has met, so that it takes no lock for them.
#[derive(Default)]
pub struct Cache {
    /// By the address of PyTorch's schema.
    operators: HashMap<usize, Known>,
    nodes: HashMap<Box<[u8]>, &'static Schema>,
    regions: HashMap<Box<[u8]>, &'static Schema>,
}

impl Cache {
    #[inline]
    pub fn builtin(&self, address: usize) -> Option<Known> {
        self.operators.get(&address).copied().filter(|known| known.is_builtin)
    }

    /// A custom operator can be removed, and its schema's address used again. So its name and size must agree too.
    pub fn operator(
        &mut self,
        address: usize,
        parameters: usize,
        name: &[u8],
        text: impl FnOnce() -> Option<String>,
    ) -> Option<Known> {
        let agrees = |schema: &Schema| schema.name.as_bytes() == name && schema.parameters.len() == parameters;
        if let Some(&known) = self.operators.get(&address).filter(|known| agrees(known.schema)) {
            return Some(known);
        }
        if self.operators.len() == MAX_SCHEMAS {
            self.operators.clear();
        }
        let text = text()?;
        let schema = intern(Kind::Operator, &text, || {
            // If the text is misread, the operator gets no arguments, rather than arguments with wrong names.
            let parsed = Schema::parse(&text).filter(|parsed| parsed.parameters.len() == parameters);
            parsed.unwrap_or_else(|| Schema::named(Kind::Operator, &String::from_utf8_lossy(name)))
        });
        let known = Known { schema, is_builtin: name.starts_with(b"aten::"), has_rules: has_rules(schema) };
        self.operators.insert(address, known);
        Some(known)
    }

    /// For a node or a region.
    pub fn named(&mut self, kind: Kind, name: &[u8]) -> Known {
        let by_name = if kind == Kind::Backward { &mut self.nodes } else { &mut self.regions };
        let known = |schema| Known { schema, is_builtin: false, has_rules: false };
        if let Some(&schema) = by_name.get(name) {
            return known(schema);
        }
        if by_name.len() == MAX_SCHEMAS {
            by_name.clear();
        }
        let text = String::from_utf8_lossy(name);
        known(by_name.entry(name.into()).or_insert(intern(kind, &text, || Schema::named(kind, &text))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_that_is_misread_names_no_arguments() {
        let mut cache = Cache::default();
        let mut parameters = |address, count, text: &str| {
            cache.operator(address, count, b"my::op", || Some(text.to_owned())).unwrap().schema.parameters.len()
        };
        assert_eq!(parameters(8, 2, "my::op(Tensor a, int b) -> ()"), 2);
        assert_eq!(parameters(16, 2, "my::op(Tensor a; int b) -> ()"), 0);
    }
}
