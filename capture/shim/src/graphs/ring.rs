//! What one context needs to follow its graphs: its ring file's section, and the kernels that store progress there.

use gpulog_capture::tools;
use gpulog_cuda::{Context, Current, DevicePtr, Error, Function, Graph, GraphNode, device_address_of};
use gpulog_log::ring::trail::graph_layout::{MAX_SLOTS, lane_at, slot_at};
use gpulog_trail::graphs::{GraphWriter, Marker, Spacing};
use gpulog_trail::{Markers, TrailWriter};
use std::ffi::{CString, c_int};
use std::sync::Arc;

/// Graphs have edge data from this CUDA version on.
const EDGE_DATA_SINCE: c_int = 12_030;
/// GPUs have programmatic dependent launches from this compute capability on.
const PROGRAMMATIC_SINCE: u32 = 90;

/// With programmatic edges on both sides, a marker is launched while its node ends, and lets the next node start before
/// it has exited itself. The launch's last node counts in device memory, since a read across the bus takes longer.
fn ptx(spacing: Spacing) -> String {
    let (version, target, wait, trigger) = match spacing {
        Spacing::Tight => ("7.8", "sm_90", "griddepcontrol.wait;", "griddepcontrol.launch_dependents;"),
        Spacing::Loose => ("6.3", "sm_70", "", ""),
    };
    format!(
        ".version {version}
.target {target}
.address_size 64
.global .align 4 .u32 gpulog_graph_launches[{MAX_SLOTS}];
.visible .entry gpulog_graph_marker(.param .u64 lane, .param .u32 number) {{
    .reg .u64 %lane;
    .reg .u32 %number;
    ld.param.u64 %lane, [lane];
    ld.param.u32 %number, [number];
    {wait}
    st.volatile.global.u16 [%lane], %number;
    {trigger}
    ret;
}}
.visible .entry gpulog_graph_end(.param .u64 slot, .param .u32 index) {{
    .reg .u64 %slot, %counter;
    .reg .u32 %index, %ended, %zero;
    ld.param.u64 %slot, [slot];
    ld.param.u32 %index, [index];
    mov.u64 %counter, gpulog_graph_launches;
    mad.wide.u32 %counter, %index, 4, %counter;
    atom.global.add.u32 %ended, [%counter], 1;
    add.u32 %ended, %ended, 1;
    mov.u32 %zero, 0;
    st.volatile.global.v4.u32 [%slot], {{%ended, %zero, %zero, %zero}};
    ret;
}}
"
    )
}

/// The kernels that are added to graphs, in one context.
pub struct MarkerKernels {
    /// `Tight` if the GPU has programmatic edges.
    pub spacing: Spacing,
    context: Context<'static>,
    marker: Function<'static>,
    end: Function<'static>,
    /// Where kernels find the section.
    section: DevicePtr,
}

impl MarkerKernels {
    fn load(context: Context<'static>, writer: &GraphWriter) -> Result<MarkerKernels, Error> {
        let current = context.enter_relaxed()?;
        let is_programmatic = current.device()?.compute_capability() >= PROGRAMMATIC_SINCE;
        let spacing = if is_programmatic { Spacing::Tight } else { Spacing::Loose };
        let section = device_address_of(writer.as_ptr())?;
        let module = current.load_ptx(&CString::new(ptx(spacing)).expect("it has no zero"))?;
        let (marker, end) = (module.function(c"gpulog_graph_marker")?, module.function(c"gpulog_graph_end")?);
        Ok(MarkerKernels { spacing, context, marker, end, section })
    }

    /// Makes their context current, unless it is. Add nodes only while the result lives: on a thread with no context,
    /// driver 580 can crash over a new kernel node.
    pub fn enter(&self) -> Result<Option<Current<'static>>, Error> {
        self.context.enter_unless_current()
    }

    /// Adds the node of a marker, with no edges.
    ///
    /// # Safety
    /// The graph must be the caller's to change, and the slot one that the section's writer has given out.
    pub unsafe fn add_marker<'a>(&self, graph: Graph<'a>, slot: u32, marker: &Marker) -> Result<GraphNode<'a>, Error> {
        let lane = DevicePtr(self.section.0 + slot_at(slot) + lane_at(marker.lane));
        // SAFETY: the kernel stores two bytes in that slot, which stays mapped for as long as the context runs kernels.
        unsafe { graph.add_one_thread(self.marker, lane, marker.number.into(), &[]) }
    }

    /// Adds the node that counts a launch, and clears its lanes.
    ///
    /// # Safety
    /// As for [`Self::add_marker`].
    pub unsafe fn add_end<'a>(
        &self,
        graph: Graph<'a>,
        after: &[GraphNode<'a>],
        slot: u32,
    ) -> Result<GraphNode<'a>, Error> {
        // SAFETY: the kernel touches only that slot and its own counter for it, of which it has `MAX_SLOTS`.
        unsafe { graph.add_one_thread(self.end, DevicePtr(self.section.0 + slot_at(slot)), slot, after) }
    }
}

/// A tool would report the markers as the program's kernels. While the driver dumps core, kernels run past a fault.
fn allows_markers(trail: &TrailWriter) -> bool {
    trail.markers() == Markers::On
        && gpulog_cuda::version() >= Some(EDGE_DATA_SINCE)
        && !tools::is_instrumenter_loaded()
        && std::env::var_os("CUDA_ENABLE_COREDUMP_ON_EXCEPTION").is_none_or(|value| value == "0")
}

pub struct GraphRing {
    /// The context's address.
    pub context: usize,
    pub writer: GraphWriter,
    kernels: Option<MarkerKernels>,
}

impl GraphRing {
    /// Make it before the context's first launch, since loading a module waits for the kernels that run. `None` if the
    /// ring file has no section for graphs.
    pub fn new(context: Context<'_>, trail: &Arc<TrailWriter>) -> Option<GraphRing> {
        let writer = GraphWriter::new(Arc::clone(trail))?;
        // SAFETY: the trail is closed when its context ends, and `kernels` hands nothing out from then on.
        let context = unsafe { Context::from_raw(context.as_raw()) };
        let kernels = if allows_markers(trail) { MarkerKernels::load(context, &writer).ok() } else { None };
        Some(GraphRing { context: context.addr(), writer, kernels })
    }

    /// Whether its context or its process is ending.
    pub fn has_ended(&self) -> bool {
        self.writer.trail().is_closed()
    }

    /// `None` if graphs get no markers.
    pub fn kernels(&self) -> Option<&MarkerKernels> {
        self.kernels.as_ref().filter(|_| !self.has_ended())
    }
}
