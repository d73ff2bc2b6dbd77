//! How fast the host takes messages, and in how much memory.

use crate::gpu::{DEFAULT_RING, Gpu, builder, samples};
use crate::heap;
use crate::report::{Floor, Row, Samples};
use crate::tally::{LineCounter, Tally, checked, number, x_of};
use anyhow::{Context, Result, ensure};
use gpulog::{Batch, Event, LineFormat, Logger, Postmortem};
use std::io::Write;
use std::time::{Duration, Instant};

/// Of each launch: some 70 M messages on a large GPU, which is many times the ring.
const ROUNDS: u32 = 256;
const SAMPLES: usize = 3;

fn launch(gpu: &Gpu, rounds: u32, sent: &mut Tally) -> Result<()> {
    sent.add_launch((gpu.threads * rounds).into());
    gpu.flood("burst", rounds).map(drop)
}

/// Launches for at least this long, then waits for the last message.
fn keep_launching(gpu: &Gpu, log: &Logger, least: Duration, sent: &mut Tally) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < least {
        launch(gpu, ROUNDS, sent)?;
    }
    Ok(log.synchronize(&gpu.stream)?)
}

pub fn sustained(gpu: &Gpu) -> Result<Vec<Row>> {
    let run = || {
        let log = gpu.logger(builder(DEFAULT_RING))?;
        let start = Instant::now();
        let messages =
            checked(log, |log, sent| keep_launching(gpu, log, Duration::from_secs(2), sent).map(|()| sent.messages))?;
        Ok(messages as f64 / start.elapsed().as_secs_f64())
    };
    let ours = (0..SAMPLES).map(|_| run()).collect::<Result<Samples>>()?;
    Ok(vec![Row::new("sustained", "messages/s", ours, Some(gpu.vendor_burst()?.to_text), Floor::TimesMore(150.0))])
}

/// The heap at its peak, for ten times the messages and for once. Text is slower than the drain, so its queue fills.
pub fn memory(gpu: &Gpu) -> Result<Vec<Row>> {
    let run = |rounds: u32| -> Result<(f64, f64)> {
        heap::take_counts();
        let lines = LineCounter::new()?;
        let log = gpu.logger(builder(256 << 20).writer(lines.clone(), LineFormat::Text))?;
        let messages = checked(log, |_, sent| launch(gpu, rounds, sent).map(|()| sent.messages))?;
        lines.expect(messages)?;
        let (peak, allocations) = heap::take_counts();
        Ok((peak as f64, allocations as f64 / messages as f64))
    };
    let ((small, _), (large, allocations)) = (run(32)?, run(320)?);
    let one = |value: f64| Samples::from_iter([value]);
    Ok(vec![
        Row::new("memory", "peak bytes", one(large), Some(one(small)), Floor::None),
        Row::new("allocations", "a message", one(allocations), None, Floor::None),
    ])
}

pub fn text(gpu: &Gpu) -> Result<Vec<Row>> {
    let lines = LineCounter::new()?;
    let log = gpu.logger(builder(DEFAULT_RING).writer(lines.clone(), LineFormat::Text))?;
    let run = || {
        let (start, mut sent) = (Instant::now(), Tally::default());
        keep_launching(gpu, &log, Duration::from_millis(500), &mut sent)?;
        lines.expect(sent.messages)?;
        Ok(sent.messages as f64 / start.elapsed().as_secs_f64())
    };
    let ours = (0..SAMPLES).map(|_| run()).collect::<Result<Samples>>()?;
    Ok(vec![Row::new("text", "lines/s", ours, Some(gpu.vendor_burst()?.to_text), Floor::TimesMore(130.0))])
}

pub fn text_one_core(gpu: &Gpu) -> Result<Vec<Row>> {
    let log = gpu.logger(builder(DEFAULT_RING))?;
    let (mut events, mut sent) = (log.subscribe(), Tally::default());
    launch(gpu, 2, &mut sent)?;
    drop(log);
    let batches: Vec<Batch> = std::iter::from_fn(|| events.recv_batch()).collect();
    let mut lines: Vec<([u32; 3], [u32; 3], u32)> = Vec::new();
    for batch in &batches {
        batch.try_for_each(|event| match event {
            Event::Message(message) => {
                number(message).map(|i| lines.push((message.block(), message.thread(), i))).context("wrong arguments")
            }
            other => anyhow::bail!("{other:?} came among the messages"),
        })?;
    }
    ensure!(lines.len() as u64 == sent.messages, "{} of {} messages arrived", lines.len(), sent.messages);

    let rate = |out: &mut Vec<u8>, write: &dyn Fn(&mut Vec<u8>) -> Result<()>| {
        samples(7, || {
            out.clear();
            let start = Instant::now();
            write(out)?;
            Ok(lines.len() as f64 / start.elapsed().as_secs_f64())
        })
    };
    let (mut decoded, mut written) = (Vec::new(), Vec::new());
    let ours = rate(&mut decoded, &|out| {
        batches.iter().for_each(|batch| batch.write_lines(LineFormat::Text, out));
        Ok(())
    })?;
    let baseline = rate(&mut written, &|out| {
        for &([a, b, c], [x, y, z], i) in &lines {
            writeln!(out, "[block {a},{b},{c} thread {x},{y},{z}] i={i} x={}", x_of(i))?;
        }
        Ok(())
    })?;
    ensure!(decoded == written, "the two texts differ");
    Ok(vec![Row::new("text_one_core", "lines/s", ours, Some(baseline), Floor::TimesMore(1.0))])
}

/// What `gpulog dump` does with a recording, on one thread: a pass for the verdict, then a pass for the lines.
pub fn dump(gpu: &Gpu) -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let (path, mut sent) = (folder.path().join("bench.rec"), Tally::default());
    let log = gpu.logger(builder(DEFAULT_RING).record(&path))?;
    launch(gpu, 16, &mut sent)?;
    drop(log);
    let (mut lines, mut text) = (LineCounter::new()?, Vec::new());
    let ours = samples(SAMPLES, || {
        let start = Instant::now();
        for batch in Postmortem::open(&path)?.batches() {
            text.clear();
            batch?.write_lines(LineFormat::Text, &mut text);
            lines.write_all(&text)?;
        }
        lines.expect(sent.messages)?;
        Ok(sent.messages as f64 / start.elapsed().as_secs_f64())
    })?;
    Ok(vec![Row::new("dump", "lines/s", ours, None, Floor::AtLeast(2e6))])
}
