//! What an operator is called, and what it takes and gives.

/// What a call is a call of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An operator of the dispatcher. Only these have parameters and results.
    Operator,
    /// A node of the autograd graph, such as `MmBackward0`.
    Backward,
    /// Another named scope, such as the `forward` of a `torch.autograd.Function`, which has its class's name.
    Region,
}

/// What a schema says of a tensor's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aliasing {
    /// An argument is only read, and a result is new.
    None,
    /// A result may be a view of an argument: `Tensor(a)`.
    View,
    /// The operator writes to it: `Tensor(a!)`.
    Written,
}

/// One of an operator's parameters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// As in `self` or `indices`.
    pub name: String,
    /// Whether it is written to.
    pub aliasing: Aliasing,
    /// An `out=` parameter is written, and has this set.
    pub is_keyword_only: bool,
}

/// See the module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schema {
    /// What it is the schema of.
    pub kind: Kind,
    /// As in `aten::add_`.
    pub name: String,
    /// As in `Tensor`, or empty.
    pub overload: String,
    /// In the order of a call's arguments.
    pub parameters: Vec<Parameter>,
    /// One for each result.
    pub results: Vec<Aliasing>,
}

impl Schema {
    /// For what has only a name.
    pub fn named(kind: Kind, name: &str) -> Schema {
        Schema { kind, name: name.to_owned(), overload: String::new(), parameters: Vec::new(), results: Vec::new() }
    }

    /// Reads an operator's schema as PyTorch prints it: `aten::abs_(Tensor(a!) self) -> Tensor(a!)`.
    pub fn parse(text: &str) -> Option<Schema> {
        let (title, signature) = text.split_at(text.find('(')?);
        let (name, overload) = title.split_once('.').unwrap_or((title, ""));
        let [parameter_list, result_list] = split_outside_brackets(signature, " -> ")[..] else { return None };
        let (mut parameters, mut is_keyword_only) = (Vec::new(), false);
        for parameter in items(parameter_list) {
            if parameter == "*" {
                is_keyword_only = true;
                continue;
            }
            let (kind, name) = split_outside_brackets(parameter, "=").first()?.rsplit_once(' ')?;
            parameters.push(Parameter { name: name.to_owned(), aliasing: aliasing(kind), is_keyword_only });
        }
        let results = items(result_list).into_iter().map(aliasing).collect();
        Some(Schema { overload: overload.to_owned(), parameters, results, ..Schema::named(Kind::Operator, name) })
    }
}

fn aliasing(kind: &str) -> Aliasing {
    if kind.contains('!') {
        Aliasing::Written
    } else if kind.contains("Tensor(") || kind.contains("](") {
        Aliasing::View
    } else {
        Aliasing::None
    }
}

/// The items of `(a, b)`. A lone result has no parentheses.
fn items(list: &str) -> Vec<&str> {
    let inner = list.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(list);
    split_outside_brackets(inner, ", ").into_iter().filter(|item| !["", "..."].contains(item)).collect()
}

/// Splits at each `separator` that is in no brackets and no quotes.
fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut depth, mut is_quoted, mut is_escaped) = (0, false, false);
    for (index, character) in text.char_indices() {
        match character {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ if depth == 0 && index >= start && text[index..].starts_with(separator) => {
                parts.push(&text[start..index]);
                start = index + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(text: &str) -> String {
        let Schema { name, overload, parameters, results, .. } = Schema::parse(text).unwrap();
        let describe = |parameter: &Parameter| {
            format!("{}{}:{:?}", if parameter.is_keyword_only { "*" } else { "" }, parameter.name, parameter.aliasing)
        };
        format!("{name} [{overload}] {} {results:?}", parameters.iter().map(describe).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn schemas_give_their_names_and_what_is_written() {
        for (text, expected) in [
            (
                "aten::add.out(Tensor self, *, Scalar alpha=1, Tensor(a!) out) -> Tensor(a!)",
                "aten::add [out] self:None *alpha:None *out:Written [Written]",
            ),
            (
                "aten::split(Tensor(a -> *) self, int[2] at=[1, 1]) -> Tensor(a)[]",
                "aten::split [] self:View at:None [View]",
            ),
            ("aten::_foreach_zero_(Tensor(a!)[] self) -> ()", "aten::_foreach_zero_ [] self:Written []"),
            (
                r#"my::op(str how="a, \") -> b=", Dict(str, int) table) -> (Tensor values, Tensor(a) indices)"#,
                "my::op [] how:None table:None [None, View]",
            ),
            ("prim::format(str self, ...) -> str", "prim::format [] self:None [None]"),
        ] {
            assert_eq!(summary(text), expected);
        }
    }

    #[test]
    fn other_text_is_no_schema() {
        for text in ["", "aten::add", "aten::add(Tensor self", "aten::add(Tensor) -> Tensor"] {
            assert_eq!(Schema::parse(text), None, "{text}");
        }
    }
}
