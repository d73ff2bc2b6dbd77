use gpulog::{dassert, kernel, thread};

unsafe extern "C" {
    /// What nvcc turns a failed `assert` into.
    fn __assertfail(message: *const u8, file: *const u8, line: u32, function: *const u8, char_size: usize);
}

/// Each thread sums `n` elements of a table, found through indices that stand in the input and are checked first.
#[inline(always)]
unsafe fn gather(input: *const f32, output: *mut f32, n: u32, check: impl Fn(u32, u32)) {
    let (thread, threads) = (thread::global_index() as u32, thread::grid_dim()[0] * thread::block_dim()[0]);
    let mut sum = 0.0;
    for round in 0..n {
        let index = unsafe { *input.add((round * threads + thread) as usize) } as u32;
        check(index, n);
        sum += unsafe { *input.add(index as usize) };
    }
    unsafe { *output.add(thread as usize) = sum };
}

#[kernel]
pub unsafe fn gather_asserted(input: *const f32, output: *mut f32, n: u32) {
    unsafe { gather(input, output, n, |index, n| dassert!(index < n, "index {index} of {n}")) };
}

#[kernel]
pub unsafe fn gather_trapping(input: *const f32, output: *mut f32, n: u32) {
    let check = |index, n| {
        if index >= n {
            thread::trap();
        }
    };
    unsafe { gather(input, output, n, check) };
}

#[kernel]
pub unsafe fn gather_unchecked(input: *const f32, output: *mut f32, n: u32) {
    unsafe { gather(input, output, n, |_, _| {}) };
}

#[kernel]
pub unsafe fn gather_vendor(input: *const f32, output: *mut f32, n: u32) {
    let check = |index, n| {
        if index >= n {
            let [condition, file, function] = [c"index < n", c"checked.rs", c"gather"].map(|text| text.as_ptr().cast());
            unsafe { __assertfail(condition, file, line!(), function, 1) };
        }
    };
    unsafe { gather(input, output, n, check) };
}
