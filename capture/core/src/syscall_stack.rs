//! Measuring the stack that the driver reserves for the vendor's `printf` and `assert`, on which the writer runs.
//!
//! That stack lies just above each thread's own. When a context first gets code with such a call, the top of every
//! kernel's stack moves down by what the call needs.

use gpulog_cubin::SyscallStack;
use gpulog_cuda::{Current, DevicePtr, OrRefused, Refused, Stream};
use std::ffi::CString;

/// What a kernel does besides, behind a test that is never true.
struct Call {
    declaration: &'static str,
    instructions: &'static str,
}

const NO_CALL: Call = Call { declaration: "", instructions: "" };
const PRINTF: Call = Call {
    declaration: ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);",
    instructions: ".reg .b32 count; call (count), vprintf, (result, result);",
};
const ASSERT: Call = Call {
    declaration: ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);",
    instructions: "call __assertfail, (result, result, top, result, result);",
};

/// Runs a kernel that has this call, and returns its stack pointer.
fn stack_pointer(current: &Current<'_>, call: &Call, result: DevicePtr) -> Result<u32, Refused> {
    let Call { declaration, instructions } = call;
    let ptx = format!(
        ".version 7.3\n.target sm_70\n.address_size 64\n{declaration}
        .visible .entry gpulog_stack_top(.param .u64 address) {{
            .reg .u64 result, pointer; .reg .u32 top; .reg .pred has_result;
            ld.param.u64 result, [address];
            stacksave.u64 pointer;
            cvt.u32.u64 top, pointer;
            st.u32 [result], top;
            setp.ne.u64 has_result, result, 0;
            @has_result ret;
            {instructions}
        }}\n"
    );
    let module = current.load_ptx(&CString::new(ptx).unwrap_or_default()).or_refused("load a kernel")?;
    let kernel = module.function(c"gpulog_stack_top").or_refused("find a kernel")?;
    // SAFETY: the kernel takes one pointer, and writes only the scratch word behind it.
    unsafe { kernel.launch_block(1, Stream::NULL, &[&result]) }.or_refused("run a kernel")?;
    let mut top = [0];
    result.read(&mut top).or_refused("copy")?;
    Ok(top[0])
}

/// The context must have had no module yet. `scratch` is a word of device memory that this may overwrite.
pub fn measure(current: &Current<'_>, scratch: DevicePtr) -> Result<SyscallStack, Refused> {
    let plain = stack_pointer(current, &NO_CALL, scratch)?;
    // A kernel with a call may have a frame, so the one without is measured again.
    let reserved_after = |call| {
        stack_pointer(current, call, scratch)?;
        Ok(plain.saturating_sub(stack_pointer(current, &NO_CALL, scratch)?))
    };
    let (printf, both) = (reserved_after(&PRINTF)?, reserved_after(&ASSERT)?);
    // The driver reserves the larger of the two, so the second shows only if it is the larger.
    Ok(SyscallStack { printf, assert: if both > printf { both } else { 0 } })
}
