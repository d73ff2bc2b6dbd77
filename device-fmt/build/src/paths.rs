//! Makes the paths in the compiler's messages whole, so that they are right wherever the outer cargo was run.

use std::env;
use std::path::Path;

/// Cargo's own paths start at the folder where it ran, which is this process's.
pub(crate) fn in_cargos_message(message: &str) -> String {
    made_whole(message, &env::current_dir().unwrap_or_default())
}

/// Puts `folder` in front of the path of each `--> file:line` that is relative.
pub(crate) fn made_whole(message: &str, folder: &Path) -> String {
    let whole = |line: &str| {
        let text = line.trim_start();
        match ["--> ", "::: "].iter().find_map(|arrow| text.strip_prefix(arrow)) {
            // Code that has no file has a name such as `<inline asm>`.
            Some(place) if !place.starts_with('<') => {
                format!("{}{}", &line[..line.len() - place.len()], folder.join(place).display())
            }
            _ => line.to_owned(),
        }
    };
    message.split_inclusive('\n').map(whole).collect()
}
