//! Settings as they were typed.

use crate::definitions::Settings;
use crate::setting::{Kind, Scope, Setting};
use crate::values::parse_switch;
use std::ffi::OsString;

/// What was given to `gpulog run` as flags, or to Python's `enable` as arguments. Each wins over its variable.
#[derive(Clone, Debug, Default)]
pub struct Flags(Vec<(&'static Setting, OsString)>);

impl FromIterator<(&'static Setting, OsString)> for Flags {
    fn from_iter<I: IntoIterator<Item = (&'static Setting, OsString)>>(flags: I) -> Flags {
        Flags(flags.into_iter().collect())
    }
}

impl Flags {
    /// A flag's value.
    pub fn get(&self, wanted: &Setting) -> Option<&OsString> {
        self.0.iter().find(|(setting, _)| *setting == wanted).map(|(_, value)| value)
    }

    /// Gives a flag, in place of any value that it had.
    pub fn set(&mut self, setting: &'static Setting, value: OsString) {
        self.0.retain(|(other, _)| *other != setting);
        self.0.push((setting, value));
    }

    /// A flag's value, or else its variable's.
    pub fn text(&self, setting: &Setting) -> Option<OsString> {
        self.get(setting).cloned().or_else(|| setting.from_env())
    }

    /// Whether this switch is on: by its flag, by its variable, or else by default.
    pub fn is_on(&self, switch: &Setting) -> bool {
        let given = self.text(switch).and_then(|text| parse_switch(&text.to_string_lossy()).ok());
        given.unwrap_or(switch.kind == Kind::Switch { default: true })
    }

    /// Every setting, from these flags and this process's variables.
    ///
    /// # Errors
    /// A sentence that names the flag or the variable, and what is wrong with it.
    pub fn settings(&self) -> Result<Settings, String> {
        let mut settings = Settings::default();
        for (setting, text) in &self.0 {
            settings.set(setting, text).map_err(|why| format!("--{} {text:?}: {why}", setting.flag()))?;
        }
        let settings = settings.or_from_env(Scope::Run)?;
        if settings.kill == Some(true) && settings.hang_after.or(settings.idle_after).is_none() {
            return Err("--kill needs --hang-after or --idle-after, to set the time limit".to_owned());
        }
        if settings.hang_after.is_some() && settings.markers == Some(false) {
            return Err("--hang-after needs the markers, so it can't be used with --no-markers".to_owned());
        }
        Ok(settings)
    }
}
