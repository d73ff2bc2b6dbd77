//! What the shim has to know of a program's streams. Nothing here waits.

use gpulog_cuda::{Context, OrRefused, PrimaryContext, Refused, Stream};

/// The default stream that one of the driver's functions takes a null handle for.
#[derive(Clone, Copy)]
pub struct DefaultStream(pub Stream<'static>);

impl DefaultStream {
    /// A function whose name ends in `_ptsz` or `_ptds` uses the thread's own.
    pub const fn of_function(name: &str) -> DefaultStream {
        match name.as_bytes() {
            [.., b'_', b'p', b't', b's', b'z'] | [.., b'_', b'p', b't', b'd', b's'] => {
                DefaultStream(Stream::PER_THREAD)
            }
            _ => DefaultStream(Stream::LEGACY),
        }
    }

    /// A handle for `stream` that means the same in every function.
    #[inline]
    pub fn resolve(self, stream: Stream<'_>) -> Stream<'_> {
        stream.non_null().unwrap_or(self.0)
    }
}

/// Whether what is put in a stream now will run. It won't while the stream captures a graph, or can't be used.
#[inline]
pub fn will_run(stream: Stream<'_>) -> bool {
    stream.is_capturing() == Ok(false)
}

/// The context whose ring serves a stream of `context`. For a green context that is its device's primary context.
pub fn ring_context_of<'a>(stream: Stream<'a>, context: Context<'a>) -> Result<Context<'a>, Refused> {
    if !stream.has_green_context() {
        return Ok(context);
    }
    let device = context.enter().and_then(|current| current.device()).or_refused("name a stream's GPU")?;
    let primary = PrimaryContext::retain(device).or_refused("open the GPU")?;
    // SAFETY: a green context holds a reference of its own to the primary context.
    Ok(unsafe { Context::from_raw(primary.context().as_raw()) })
}
