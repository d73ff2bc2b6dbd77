//! Measuring the stack that the driver reserves for the vendor's `printf` and `assert`, on which the writer runs.
//!
//! That stack lies just above each thread's own. When a context first gets code with such a call, the top of every
//! kernel's stack moves down by what the call needs.

use crate::cuda::{self, Refused, check};
use gpulog_cubin::SyscallStack;
use std::ffi::CString;
use std::ptr::null_mut;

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
fn stack_pointer(Call { declaration, instructions }: &Call, result: u64) -> Result<u32, Refused> {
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
    let (ptx, arguments) = (CString::new(ptx).unwrap_or_default(), [&raw const result]);
    let (mut module, mut function, mut top) = (null_mut(), null_mut(), 0);
    // SAFETY: the kernel takes one pointer, to the word that it writes. All else that is written are locals.
    unsafe {
        check("load a kernel", cuda::cuModuleLoadData(&raw mut module, ptx.as_ptr().cast()))?;
        check("find a kernel", cuda::cuModuleGetFunction(&raw mut function, module, c"gpulog_stack_top".as_ptr()))?;
        let launched = cuda::cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, null_mut(), arguments.as_ptr(), null_mut());
        check("run a kernel", launched)?;
        check("copy", cuda::cuMemcpyDtoH_v2(&raw mut top, result, size_of::<u32>()))?;
    }
    Ok(top)
}

/// For the current context, which must have had no module yet. `scratch` is the address of a word on the device.
pub fn measure(scratch: u64) -> Result<SyscallStack, Refused> {
    let plain = stack_pointer(&NO_CALL, scratch)?;
    // A kernel with a call may have a frame, so the one without is measured again.
    let reserved_after = |call| {
        stack_pointer(call, scratch)?;
        Ok(plain.saturating_sub(stack_pointer(&NO_CALL, scratch)?))
    };
    let (printf, both) = (reserved_after(&PRINTF)?, reserved_after(&ASSERT)?);
    // The driver reserves the larger of the two, so the second shows only if it is the larger.
    Ok(SyscallStack { printf, assert: if both > printf { both } else { 0 } })
}
