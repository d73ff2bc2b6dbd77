//! The rows of `gpulog run` around PyTorch's models. The processes of all sides live at once and take turns, so that
//! a change in the host's load meets all alike.

use crate::captured::{Side, command, expect_no_notice, has_module};
use crate::gpu::Gpu;
use crate::report::{Floor, Row, Samples};
use anyhow::{Context, Result, bail};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

const STEPS: &str = include_str!("../python/steps.py");

/// A step of `steps.py`, and the rows that are compared with it in a process without gpulog.
struct Step {
    name: &'static str,
    rows: Vec<Variant>,
}

/// One way to run a [`Step`].
struct Variant {
    row: &'static str,
    side: Side,
    /// What follows the step's name in the request.
    mode: &'static str,
    floor: Floor,
}

impl Step {
    /// With one row of its own name.
    fn captured(name: &'static str, floor: Floor) -> Step {
        Step { name, rows: vec![Variant { row: name, side: Side::Captured, mode: "", floor }] }
    }
}

/// A process that times a step whenever it is asked to.
struct Stepper {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Stepper {
    fn start(side: Side, steps: &[Step]) -> Result<Stepper> {
        let mut python = command(side, "python3")?;
        python.args(["-W", "ignore", "-c", STEPS]).args(steps.iter().map(|step| step.name));
        let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().context("it has no stdout")?).lines();
        Ok(Stepper { child, answers })
    }

    fn microseconds(&mut self, step: &str, mode: &str) -> Result<f64> {
        let is_asked = writeln!(self.child.stdin.as_ref().context("it has no stdin")?, "{step} {mode}").is_ok();
        match self.answers.next() {
            Some(answer) if is_asked => Ok(answer?.parse()?),
            _ => bail!("it has ended: {}", std::io::read_to_string(self.child.stderr.take().context("no stderr")?)?),
        }
    }

    fn end(self) -> Result<()> {
        expect_no_notice(&self.child.wait_with_output()?)
    }
}

/// A process for each side.
type Steppers = BTreeMap<Side, Stepper>;

fn measure_step(step: &Step, groups: &mut [Steppers], rounds: usize) -> Result<Vec<Row>> {
    let turns = step.rows.iter().map(|variant| (variant.side, variant.mode)).chain([(Side::Vendor, "")]);
    let mut samples: Vec<Vec<f64>> = vec![Vec::new(); step.rows.len() + 1];
    for _ in 0..=rounds {
        for group in groups.iter_mut() {
            for ((side, mode), samples) in turns.clone().zip(&mut samples) {
                samples.push(group.get_mut(&side).context("no process for a side")?.microseconds(step.name, mode)?);
            }
        }
    }
    // In the first round, other processes may still have been starting.
    let mut samples = samples.into_iter().map(|all| all.into_iter().skip(groups.len()).collect::<Samples>());
    let baseline = samples.next_back();
    let row =
        |(variant, own): (&Variant, _)| Row::new(variant.row, "microseconds", own, baseline.clone(), variant.floor);
    Ok(step.rows.iter().zip(samples).map(row).collect())
}

/// Each side gets this many processes, and each process gives a row one sample a round.
fn measure(steps: &[Step], processes: usize, rounds: usize) -> Result<Vec<Row>> {
    if !has_module(steps[0].rows[0].row, "torch") {
        return Ok(Vec::new());
    }
    let sides = steps.iter().flat_map(|step| &step.rows).map(|variant| variant.side);
    let sides: BTreeSet<Side> = sides.chain([Side::Vendor]).collect();
    let start_group = |_| sides.iter().map(|&side| Ok((side, Stepper::start(side, steps)?))).collect();
    let mut groups = (0..processes).map(start_group).collect::<Result<Vec<Steppers>>>()?;
    let mut measured = Vec::new();
    for step in steps {
        measured.extend(measure_step(step, &mut groups, rounds)?);
    }
    groups.into_iter().flat_map(Steppers::into_values).try_for_each(Stepper::end)?;
    Ok(measured)
}

pub fn train(_: &Gpu) -> Result<Vec<Row>> {
    measure(
        &[Step::captured("run_train", Floor::AtMostTimes(1.02)), Step::captured("run_train_small", Floor::None)],
        3,
        5,
    )
}

pub fn decode(_: &Gpu) -> Result<Vec<Row>> {
    let steps = [("run_decode", 1.08), ("run_graph", 1.10)];
    measure(&steps.map(|(name, most)| Step::captured(name, Floor::AtMostTimes(most))), 5, 15)
}

/// What people do to learn which kernel failed, beside `gpulog run`.
pub fn alternatives(_: &Gpu) -> Result<Vec<Row>> {
    let has_memcheck = Command::new("compute-sanitizer").arg("--version").output().is_ok();
    if !has_memcheck {
        println!("SKIPPED train_memcheck and decode_memcheck: there is no compute-sanitizer");
    }
    let step = |name, [captured, blocking, memcheck]: [&'static str; 3]| {
        let variant = |row, side, mode| Variant { row, side, mode, floor: Floor::None };
        let mut rows = vec![variant(captured, Side::Captured, ""), variant(blocking, Side::Blocking, "")];
        rows.extend(has_memcheck.then(|| variant(memcheck, Side::Memcheck, "slow")));
        Step { name, rows }
    };
    let steps = [
        step("run_train", ["train_gpulog", "train_blocking", "train_memcheck"]),
        step("run_decode", ["decode_gpulog", "decode_blocking", "decode_memcheck"]),
    ];
    measure(&steps, 1, 5)
}

/// The flags for PyTorch, beside PyTorch's own anomaly mode.
pub fn operators(_: &Gpu) -> Result<Vec<Row>> {
    let flagged = |row, flag, floor| Variant { row, side: Side::CapturedWith(flag), mode: "", floor };
    let anomaly = |row| Variant { row, side: Side::Vendor, mode: "anomaly", floor: Floor::None };
    let large = vec![
        flagged("run_operators", "--operators", Floor::AtMostTimes(1.1)),
        flagged("run_nans", "--nans", Floor::AtMostTimes(1.3)),
        anomaly("anomaly_mode"),
    ];
    let small = vec![
        flagged("run_operators_small", "--operators", Floor::None),
        flagged("run_nans_small", "--nans", Floor::None),
        anomaly("anomaly_mode_small"),
    ];
    measure(&[Step { name: "run_train", rows: large }, Step { name: "run_train_small", rows: small }], 2, 5)
}
