//! The source files that a build read.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::Error;

/// Reads cargo's `.d` file, which covers the crate and its path dependencies.
pub(crate) fn sources(dep_info: &Path) -> Result<BTreeSet<PathBuf>, Error> {
    Ok(parse(&fs::read_to_string(dep_info).map_err(Error::io("read", dep_info))?))
}

/// The rule is `output: input input`, with a backslash before each space inside a path.
fn parse(rule: &str) -> BTreeSet<PathBuf> {
    let rule = rule.lines().next().unwrap_or_default().replace("\\ ", "\0");
    rule.split(' ').skip(1).map(|path| path.replace('\0', " ").into()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_keep_their_spaces() {
        let sources = super::parse("/my\\ work/libk.a: /my\\ work/a:\\ b.rs /src/lib.rs\n");
        assert_eq!(sources, ["/my work/a: b.rs".into(), "/src/lib.rs".into()].into());
    }
}
