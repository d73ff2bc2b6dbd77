//! What a message costs the kernel.

use crate::gpu::{Gpu, builder, one_block, samples};
use crate::report::{Floor, Row, Samples};
use crate::tally::checked;
use anyhow::Result;
use gpulog::Logger;
use gpulog::cudarc::driver::PushKernelArg;
use gpulog_protocol::record::{CELL_BYTES, Header, LANES};

const BURST_RING: u64 = 256 << 20;

pub fn call(gpu: &Gpu) -> Result<Vec<Row>> {
    const ROUNDS: u32 = 256;
    let messages = u64::from(ROUNDS * LANES);
    let mut elapsed = gpu.stream.alloc_zeros::<u64>(1)?;
    let mut cycles = |kernel: &str| -> Result<f64> {
        let function = gpu.module.load_function(kernel)?;
        // SAFETY: the arguments have the types that the kernel takes, and it writes only the one `u64`.
        unsafe { gpu.stream.launch_builder(&function).arg(&ROUNDS).arg(&mut elapsed).launch(one_block(LANES)) }?;
        Ok(gpu.stream.clone_dtoh(&elapsed)?[0] as f64 / f64::from(ROUNDS))
    };
    // All alive at once, so that their counters lie in different places of the GPU's cache, near and far.
    let logs: Vec<Logger> = (0..15).map(|_| gpu.logger(builder(1 << 20))).collect::<Result<_>>()?;
    let measure = |log: Logger| {
        log.attach(&gpu.module)?;
        checked(log, |log, sent| {
            let launch = || {
                sent.add_launch(messages);
                cycles("call").and_then(|cycles| Ok(log.synchronize(&gpu.stream).map(|()| cycles)?))
            };
            Ok(samples(5, launch)?.median())
        })
    };
    let ours = logs.into_iter().map(measure).collect::<Result<Samples>>()?;
    let vendor = samples(7, || {
        cycles("call_vendor").and_then(|cycles| gpu.vendor.expect(&gpu.stream, messages).map(|()| cycles))
    })?;
    Ok(vec![Row::new("call", "cycles", ours, Some(vendor), Floor::TimesFewer(50.0))])
}

/// Messages a second of kernel time, into a ring that holds them all, from `lanes` of each warp.
fn flood(gpu: &Gpu, kernel: &str, lanes: u32, rounds: u32) -> Result<Samples> {
    let records = u64::from(gpu.threads / LANES * rounds);
    assert!(records * record_bytes(lanes) <= BURST_RING);
    let messages = records * u64::from(lanes);
    checked(gpu.logger(builder(BURST_RING))?, |log, sent| {
        samples(15, || {
            sent.add_launch(messages);
            let seconds = gpu.flood(kernel, rounds)?;
            log.synchronize(&gpu.stream)?;
            Ok(messages as f64 / seconds)
        })
    })
}

fn record_bytes(lanes: u32) -> u64 {
    u64::from(
        Header {
            lanes: u32::MAX >> (LANES - lanes),
            lane_cells: 1,
            packed: lanes == LANES || lanes == 1,
            ..Header::default()
        }
        .cells(),
    ) * CELL_BYTES
}

pub fn burst(gpu: &Gpu) -> Result<Vec<Row>> {
    let ours = flood(gpu, "burst", LANES, 32)?;
    let bytes = ours.scaled(record_bytes(LANES) as f64 / f64::from(LANES));

    let source = gpu.stream.alloc_zeros::<u8>(BURST_RING as usize)?;
    // SAFETY: it is only ever written.
    let mut target = unsafe { gpu.context.alloc_pinned::<u8>(source.len()) }?;
    let copy =
        samples(7, || Ok(BURST_RING as f64 / gpu.seconds(|| Ok(gpu.stream.memcpy_dtoh(&source, &mut target)?))?))?;
    Ok(vec![
        Row::new("burst", "messages/s", ours, Some(gpu.vendor_burst()?.of_kernel_time), Floor::TimesMore(800.0)),
        Row::new("link", "bytes/s", bytes, Some(copy), Floor::None),
    ])
}

pub fn sparse(gpu: &Gpu) -> Result<Vec<Row>> {
    const VENDOR_ROUNDS: u32 = 8;
    let ours = flood(gpu, "sparse", 1, 64)?;
    let vendor = gpu.vendor_flood("sparse_vendor", VENDOR_ROUNDS, (gpu.threads / LANES * VENDOR_ROUNDS).into())?;
    Ok(vec![Row::new("sparse", "messages/s", ours, Some(vendor.of_kernel_time), Floor::TimesMore(500.0))])
}
