//! The flags of `gpulog run`: one for each setting.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use gpulog_settings::{Flags, Kind, Setting};
use std::ffi::OsString;
use std::path::{self, PathBuf};

#[derive(Debug)]
pub struct RunFlags(pub Flags);

fn argument(setting: &Setting) -> Arg {
    let Setting { name, variable, help, .. } = setting;
    let flag = Arg::new(name).long(setting.flag());
    let default = setting.default.map_or(String::new(), |default| format!(" [default: {default}]"));
    let help_with_value = format!("{help} [env: {variable}]{default}");
    match setting.kind {
        Kind::Text(value) => flag.value_name(value).value_parser(value_parser!(OsString)).help(help_with_value),
        Kind::Size => flag.value_name("BYTES").value_parser(value_parser!(OsString)).help(help_with_value),
        Kind::Time => flag.value_name("TIME").value_parser(value_parser!(OsString)).help(help_with_value),
        Kind::Path(value) => flag.value_name(value).value_parser(value_parser!(PathBuf)).help(help_with_value),
        Kind::Switch { default: false } => flag.action(ArgAction::SetTrue).help(format!("{help} [env: {variable}=on]")),
        Kind::Switch { default: true } => {
            let (first_letter, rest) = help.split_at(1);
            let negated = format!("Do not {}{rest} [env: {variable}=off]", first_letter.to_lowercase());
            flag.action(ArgAction::SetTrue).help(negated)
        }
    }
}

/// The ID of the flag that turns on a switch which is on by default.
fn on_id(setting: &Setting) -> &'static str {
    setting.variable
}

/// That flag, as in `--stacks`. It wins over the switch's variable, and over an earlier `--no-stacks`.
fn on_argument(setting: &Setting) -> Option<Arg> {
    let flag = Arg::new(on_id(setting)).long(setting.name.replace('_', "-")).action(ArgAction::SetTrue);
    (setting.kind == Kind::Switch { default: true }).then(|| flag.overrides_with(setting.name).hide(true))
}

fn value(setting: &Setting, matches: &ArgMatches) -> Option<OsString> {
    match setting.kind {
        Kind::Text(_) | Kind::Size | Kind::Time => matches.get_one::<OsString>(setting.name).cloned(),
        Kind::Path(_) => {
            let given = matches.get_one::<PathBuf>(setting.name)?;
            // The program may change its folder.
            Some(path::absolute(given).unwrap_or_else(|_| given.clone()).into())
        }
        Kind::Switch { default: true } if matches.get_flag(on_id(setting)) => Some("on".into()),
        Kind::Switch { default } => matches.get_flag(setting.name).then(|| if default { "off" } else { "on" }.into()),
    }
}

impl Args for RunFlags {
    fn augment_args(command: Command) -> Command {
        let settings = gpulog_settings::ALL.iter().copied();
        command.args(settings.clone().map(argument)).args(settings.filter_map(on_argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        RunFlags::augment_args(command)
    }
}

impl FromArgMatches for RunFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<RunFlags, clap::Error> {
        let given = gpulog_settings::ALL.iter().filter_map(|&setting| Some((setting, value(setting, matches)?)));
        Ok(RunFlags(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = RunFlags::from_arg_matches(matches)?;
        Ok(())
    }
}
