//! `#[gpulog(...)]` on the fields of a derived type.

use syn::meta::ParseNestedMeta;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Error, Expr, ExprLit, Lit, Result, Token};

use crate::precedence::Parenthesize;

const USAGE: &str = "a field takes `#[gpulog(skip)]` or `#[gpulog(with = function)]`";

/// What becomes of a field.
pub enum Treatment {
    Sent,
    Skipped,
    /// This function takes a reference to the field, and its result is sent.
    Converted(Box<Expr>),
}

pub fn of_field(attributes: &[Attribute]) -> Result<Treatment> {
    let mut treatment = Treatment::Sent;
    for attribute in attributes.iter().filter(|attribute| is_gpulogs(attribute)) {
        attribute.meta.require_list().map_err(|_| Error::new_spanned(attribute, USAGE))?;
        attribute.parse_nested_meta(|option| {
            if !matches!(treatment, Treatment::Sent) {
                return Err(option.error(format!("{USAGE}, and only one of them")));
            }
            treatment = parse_option(&option)?;
            Ok(())
        })?;
    }
    Ok(treatment)
}

/// Refuses the attribute on a whole type or a variant.
pub fn refuse(attributes: &[Attribute]) -> Result<()> {
    let why = "`#[gpulog(...)]` goes on a field; to convert a whole type, implement `gpulog::Format` by hand";
    match attributes.iter().find(|attribute| is_gpulogs(attribute)) {
        Some(attribute) => Err(Error::new_spanned(attribute, why)),
        None => Ok(()),
    }
}

fn is_gpulogs(attribute: &Attribute) -> bool {
    attribute.path().is_ident("gpulog")
}

fn parse_option(option: &ParseNestedMeta) -> Result<Treatment> {
    let has_value = option.input.peek(Token![=]);
    if option.path.is_ident("skip") && !has_value {
        return Ok(Treatment::Skipped);
    }
    if !option.path.is_ident("with") || !has_value {
        return Err(option.error(USAGE));
    }
    let mut function = match option.value()?.parse()? {
        // serde's spelling.
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => path.parse()?,
        function => function,
    };
    Parenthesize.visit_expr_mut(&mut function);
    Ok(Treatment::Converted(Box::new(function)))
}
