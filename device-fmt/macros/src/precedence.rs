//! Keeps the meaning of `$value * 2` in a call from a user's own macro.
//!
//! The compiler holds `$value` together with invisible brackets, and ignores those that a procedural macro hands
//! back. So whatever is parsed and printed again gets real ones.

use syn::parse::ParseStream;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Result, parse_quote};

pub struct Parenthesize;

impl VisitMut for Parenthesize {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        visit_mut::visit_expr_mut(self, expression);
        if let Expr::Group(group) = expression
            && !matches!(*group.expr, Expr::Lit(_) | Expr::Path(_) | Expr::Block(_))
        {
            let inner = &group.expr;
            *expression = parse_quote!((#inner));
        }
    }
}

pub fn parse_expression(input: ParseStream) -> Result<Expr> {
    let mut expression = input.parse()?;
    Parenthesize.visit_expr_mut(&mut expression);
    Ok(expression)
}
