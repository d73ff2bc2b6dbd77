//! What gpulog costs a kernel that says nothing.

use crate::gpu::{DEFAULT_RING, Gpu, UNMARKED, builder, one_block};
use crate::report::{Floor, Row, Samples};
use anyhow::{Result, ensure};
use gpulog::cudarc::driver::{CudaFunction, CudaSlice, LaunchConfig, PushKernelArg};
use gpulog::cudarc::nvrtc::Ptx;
use std::time::Instant;

const SAMPLES: usize = 31;

/// Measures the variants in turn, again and again, so that a drift of the clocks meets all alike.
fn interleaved<T, const N: usize>(
    variants: &[T; N],
    mut measure: impl FnMut(&T) -> Result<f64>,
) -> Result<[Samples; N]> {
    let mut samples: [Vec<f64>; N] = std::array::from_fn(|_| Vec::new());
    for _ in 0..=SAMPLES {
        for (variant, samples) in variants.iter().zip(&mut samples) {
            samples.push(measure(variant)?);
        }
    }
    Ok(samples.map(|samples| samples.into_iter().skip(1).collect()))
}

/// Milliseconds of kernels that take an input of `elements` from 0 to 256, an output as large, and `n`. They must
/// give the same output, and print nothing.
fn compare<const N: usize>(
    gpu: &Gpu,
    kernels: [&str; N],
    config: LaunchConfig,
    n: u32,
    elements: u32,
) -> Result<[Samples; N]> {
    let log = gpu.logger(builder(DEFAULT_RING))?;
    let values: Vec<f32> = (0..elements).map(|i| (i.wrapping_mul(0x9e37_79b9) >> 8) as f32 / 65_536.0).collect();
    let input = gpu.stream.clone_htod(&values)?;
    let mut output = gpu.stream.alloc_zeros::<f32>(values.len())?;
    let run = |kernel: &str, output: &mut CudaSlice<f32>| {
        let function = gpu.module.load_function(kernel)?;
        let mut launch = gpu.stream.launch_builder(&function);
        launch.arg(&input).arg(output).arg(&n);
        // SAFETY: the arguments have the types that the kernels take. Callers give a grid and an `n` that stay within
        // `elements`.
        gpu.seconds(|| Ok(unsafe { launch.launch(config) }.map(drop)?))
    };
    let mut first: Option<Vec<f32>> = None;
    for kernel in kernels {
        gpu.stream.memset_zeros(&mut output)?;
        run(kernel, &mut output)?;
        let result = gpu.stream.clone_dtoh(&output)?;
        ensure!(
            result.iter().any(|&x| x != 0.0) && *first.get_or_insert_with(|| result.clone()) == result,
            "{kernel} is wrong"
        );
    }
    let times = interleaved(&kernels, |kernel| Ok(run(kernel, &mut output)? * 1e3))?;
    log.synchronize(&gpu.stream)?;
    ensure!(log.stats().delivered == 0, "a kernel printed");
    Ok(times)
}

pub fn filtered(gpu: &Gpu) -> Result<Vec<Row>> {
    const N: u32 = 2_048;
    // Blocks of `x` by `y` threads, each of which has `span` by `span` results.
    let cover = |(x, y): (u32, u32), span: u32| LaunchConfig {
        grid_dim: (N / x / span, N / y / span, 1),
        block_dim: (x, y, 1),
        shared_mem_bytes: 0,
    };
    let row = |name, floor, [logged, plain]: [Samples; 2]| Row::new(name, "ms", logged, Some(plain), floor);
    let floor = Floor::AtMostTimes(1.02);
    let stencil = row(
        "filtered_stencil",
        floor,
        compare(gpu, ["stencil_logged", "stencil_plain"], cover((32, 8), 1), N, N * N * 32)?,
    );
    let kernels = ["product_logged", "product_unseen", "product_plain"];
    let [logged, unseen, plain] = compare(gpu, kernels, cover((16, 16), 4), N, N * N)?;
    let product = row("filtered_product", floor, [logged, plain.clone()]);
    let unseen = row("filtered_unseen", Floor::None, [unseen, plain]);
    let worse = if stencil.ratio() > product.ratio() { &stencil } else { &product };
    Ok(vec![Row { name: "filtered", ..worse.clone() }, stencil, product, unseen])
}

pub fn assert(gpu: &Gpu) -> Result<Vec<Row>> {
    const ROUNDS: u32 = 256;
    let kernels = ["gather_asserted", "gather_trapping", "gather_unchecked", "gather_vendor"];
    let [asserted, trapping, unchecked, vendor] = compare(gpu, kernels, gpu.full_grid(), ROUNDS, gpu.threads * ROUNDS)?;
    Ok(vec![
        Row::new("assert", "ms", asserted.clone(), Some(trapping), Floor::AtMostTimes(1.02)),
        Row::new("assert_vs_none", "ms", asserted.clone(), Some(unchecked), Floor::None),
        Row::new("assert_vs_vendor", "ms", asserted, Some(vendor), Floor::None),
    ])
}

pub fn mark(gpu: &Gpu) -> Result<Vec<Row>> {
    const LAUNCHES: u32 = 2_000;
    let (log, unmarked) = (gpu.logger(builder(DEFAULT_RING))?, gpu.context.load_module(Ptx::from_src(UNMARKED))?);
    log.attach(&unmarked)?;
    let kernels = [gpu.module.load_function("empty")?, unmarked.load_function("empty")?];
    let [marked, unmarked] = interleaved(&kernels, |kernel: &CudaFunction| {
        let start = Instant::now();
        for _ in 0..LAUNCHES {
            // SAFETY: it takes no argument.
            unsafe { gpu.stream.launch_builder(kernel).launch(one_block(32)) }?;
        }
        gpu.stream.synchronize()?;
        Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(LAUNCHES))
    })?;
    Ok(vec![Row::new("mark", "us", marked, Some(unmarked), Floor::AtMostTimes(1.25))])
}
