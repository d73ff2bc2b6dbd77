//! Where a call was made, without the frameworks' plumbing.

use super::folding::{Role, autograd_node, file_name, roles, within_packages};
use super::wording::{Count, escaped};
use crate::model::stack::{Frame, Language, Stack};

/// Of a line of source in a report.
const MAX_SOURCE_CHARACTERS: usize = 100;
/// With fewer lines than this, none is spent on the count of the frames that are left out.
const LINES_FOR_A_COUNT: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Paths {
    Short,
    Whole,
}

/// The frames that are worth showing, innermost first.
fn unfolded(stack: &Stack) -> Vec<(Role, &Frame)> {
    let mut frames: Vec<(Role, &Frame)> = roles(&stack.frames).into_iter().zip(&stack.frames).collect();
    // A stack that is all plumbing is better than none.
    let folded_from =
        if frames.iter().any(|(role, _)| *role < Role::Plumbing) { Role::Plumbing } else { Role::Runtime };
    frames.retain(|(role, _)| *role < folded_from);
    frames
}

/// The innermost frame of the user's own. A line counts for more than a name, and a name for more than an address.
fn index_of_caller(frames: &[(Role, &Frame)]) -> Option<usize> {
    let rank = |&index: &usize| {
        let (role, frame) = frames[index];
        (role > Role::Library, frame.line.is_none(), frame.function.is_none(), role)
    };
    (0..frames.len()).min_by_key(rank)
}

/// Whether a frame belongs to the `backward()` call around an autograd node. That call is known to have been under way,
/// but C++ code may have started the node's pass meanwhile. So a report says "during" it.
fn is_of_backward_call(stack: &Stack, frame: &Frame) -> bool {
    let is_of_engine = |frame: &Frame| {
        autograd_node(frame).is_some()
            || matches!(frame.function.as_deref(), Some("_engine_run_backward" | "BackwardCFunction.apply"))
    };
    let from_engine = stack.frames.iter().skip_while(|frame| !is_of_engine(frame));
    frame.language == Language::Python && from_engine.skip(1).any(|outer| std::ptr::eq(outer, frame))
}

fn shown_path(path: &str, paths: Paths) -> &str {
    match paths {
        Paths::Short => within_packages(path).unwrap_or_else(|| file_name(path)),
        Paths::Whole => path,
    }
}

/// Not escaped.
fn position(frame: &Frame, paths: Paths) -> String {
    if let Some(node) = autograd_node(frame) {
        return format!("the autograd node `{node}`");
    }
    let library = shown_path(frame.library.as_deref().unwrap_or("unknown code"), paths);
    let Some(file) = &frame.file else {
        return match (&frame.function, frame.address) {
            (Some(function), _) => format!("`{function}` in {library}"),
            (None, Some(address)) => format!("{library}+{address:#x}"),
            (None, None) => library.to_owned(),
        };
    };
    let line = frame.line.map(|line| format!(":{line}")).unwrap_or_default();
    let function = frame.function.as_ref().map(|function| format!(" in `{function}`")).unwrap_or_default();
    format!("{}{line}{function}", shown_path(file, paths))
}

/// Not escaped.
fn shown_source(frame: &Frame, paths: Paths) -> Option<String> {
    let source = frame.source.as_ref()?;
    let cut = source.char_indices().nth(MAX_SOURCE_CHARACTERS).filter(|_| paths == Paths::Short);
    Some(cut.map_or_else(|| source.clone(), |(end, _)| format!("{}…", &source[..end])))
}

fn line(frame: &Frame, paths: Paths) -> String {
    let source = shown_source(frame, paths).map(|source| format!(": {source}")).unwrap_or_default();
    escaped(&(position(frame, paths) + &source))
}

/// The indices of the `count` frames that tell the most, in order.
fn most_telling(frames: &[(Role, &Frame)], count: usize) -> Vec<usize> {
    let innermost = |wanted: Role| frames.iter().position(|(role, _)| *role == wanted);
    let essential = [index_of_caller(frames), innermost(Role::AutogradNode), innermost(Role::Library)];
    let mut indices: Vec<usize> = (0..frames.len()).collect();
    indices.sort_by_key(|&index| {
        let rank = essential.iter().position(|&found| found == Some(index)).unwrap_or(essential.len());
        (rank, frames[index].0 >= Role::Framework)
    });
    indices.truncate(count);
    indices.sort_unstable();
    indices
}

/// A line for each frame, innermost first, and no more than `budget` lines. With `usize::MAX`, paths are whole.
pub fn lines(stack: &Stack, budget: usize) -> Vec<String> {
    let frames = unfolded(stack);
    let paths = if budget == usize::MAX { Paths::Whole } else { Paths::Short };
    let has_line_for_count = frames.len() > budget && budget >= LINES_FOR_A_COUNT;
    let shown = most_telling(&frames, budget - usize::from(has_line_for_count));
    let mut lines: Vec<String> = shown.iter().map(|&index| line(frames[index].1, paths)).collect();
    if let Some(first) = shown.iter().position(|&index| is_of_backward_call(stack, frames[index].1)) {
        lines[first].insert_str(0, if first == 0 { "a backward pass, during " } else { "during " });
    }
    let left_out = Count((frames.len() - shown.len()) as u64, "more frame");
    if has_line_for_count {
        lines.push(format!("... {left_out}"));
    } else if let Some(last) = lines.last_mut().filter(|_| left_out.0 != 0) {
        *last += &format!("  (and {left_out})");
    }
    if let Some(why) = stack.missing.as_ref().filter(|_| lines.len() < budget) {
        lines.push(format!("({})", escaped(why)));
    }
    lines
}

/// The innermost frame of the user's own code, or if there is none, of the code that is nearest to that.
pub fn caller(stack: &Stack) -> Option<&Frame> {
    let frames = unfolded(stack);
    Some(frames[index_of_caller(&frames)?].1)
}

/// That frame as `file:line`.
pub(super) fn caller_line(stack: &Stack) -> Option<String> {
    let frame = caller(stack)?;
    Some(format!("{}:{}", frame.file.as_ref()?, frame.line?))
}

/// That frame in a few words, such as ``solver.cu:71 in `remesh` ``. In a backward pass it has the autograd node too.
pub fn place(stack: &Stack) -> Option<String> {
    let caller = caller(stack)?;
    let mut text = position(caller, Paths::Short);
    let node = stack.frames.iter().find_map(autograd_node).map(|node| format!("the autograd node `{node}`"));
    if is_of_backward_call(stack, caller) {
        text = format!("{}, during {text}", node.as_deref().unwrap_or("a backward pass"));
    } else if let Some(node) = node.filter(|_| autograd_node(caller).is_none()) {
        text += &format!(", by {node}");
    }
    Some(escaped(&text))
}

/// A text that is the same for stacks at one place, wherever their programs are installed.
///
/// Python's frames decide where there are any, since only a thread that sleeps has native frames too.
pub fn identity(stack: &Stack) -> String {
    let mut frames = unfolded(stack);
    if frames.iter().any(|(_, frame)| frame.language == Language::Python) {
        frames.retain(|(_, frame)| frame.language == Language::Python);
    }
    Vec::from_iter(frames.iter().map(|(_, frame)| position(frame, Paths::Short))).join("\n")
}

/// The text of that frame's line.
pub(super) fn source(stack: &Stack) -> Option<String> {
    Some(escaped(&shown_source(caller(stack)?, Paths::Short)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACKAGES: &str = "/venv/lib/python3.12/site-packages";

    /// A path that starts with `@` lies among the installed packages.
    fn python(file: &str, line: u32, function: &str) -> Frame {
        let (file, function) = (Some(file.replace('@', &format!("{PACKAGES}/"))), Some(function.to_owned()));
        Frame { language: Language::Python, file, line: Some(line), function, ..Frame::default() }
    }

    fn native(library: &str, function: &str) -> Frame {
        let library = Some(library.replace('@', &format!("{PACKAGES}/")));
        let function = Some(function.to_owned()).filter(|name| !name.is_empty());
        Frame { library, function, address: Some(0x1234), ..Frame::default() }
    }

    fn compiled(file: &str, line: u32, function: &str) -> Frame {
        Frame { file: Some(file.to_owned()), line: Some(line), ..native("/home/u/solver", function) }
    }

    fn saying(source: &str, frame: Frame) -> Frame {
        Frame { source: Some(source.to_owned()), ..frame }
    }

    fn stack(parts: &[&[Frame]]) -> Stack {
        Stack { frames: parts.concat(), missing: None }
    }

    fn dispatch() -> Vec<Frame> {
        vec![
            native("@nvidia/cu13/lib/libcudart.so.13", ""),
            native("@nvidia/cu13/lib/libcudart.so.13", "cudaLaunchKernel"),
            native("@torch/lib/libtorch_cuda.so", "at::native::index_select_out_cuda"),
            native("@torch/lib/libtorch_cpu.so", ""),
            native("@torch/lib/libtorch_cpu.so", "at::_ops::embedding::call"),
        ]
    }

    fn module_call() -> Vec<Frame> {
        ["Module._call_impl", "Module._wrapped_call_impl"]
            .map(|name| python("@torch/nn/modules/module.py", 9, name))
            .into()
    }

    fn gpt2() -> Stack {
        let forward = python("@transformers/models/gpt2/modeling_gpt2.py", 901, "GPT2Model.forward");
        stack(&[
            &dispatch(),
            &[python("@torch/nn/functional.py", 2, "embedding"), python("@torch/nn/modules/sparse.py", 3, "forward")],
            &module_call(),
            &[saying("self.wpe(position_ids)", forward)],
            &[python("@transformers/utils/generic.py", 7, "can_return_tuple.<locals>.wrapper")],
            &module_call(),
            &[saying("model(tokens)", python("/home/u/positions.py", 5, "<module>"))],
            &[python("<frozen runpy>", 88, "_run_code")],
        ])
    }

    #[test]
    fn a_models_line_stands_under_the_users() {
        let model = "transformers/models/gpt2/modeling_gpt2.py:901 in `GPT2Model.forward`: self.wpe(position_ids)";
        let user = "positions.py:5 in `<module>`: model(tokens)";
        let layers = ["torch/nn/functional.py:2 in `embedding`", "torch/nn/modules/sparse.py:3 in `forward`"];
        assert_eq!(lines(&gpt2(), 8), [layers[0], layers[1], model, user]);
        assert_eq!(lines(&gpt2(), 2), [model, &format!("{user}  (and 2 more frames)")]);
        assert_eq!(lines(&gpt2(), 1), [format!("{user}  (and 3 more frames)")]);
        assert_eq!(lines(&gpt2(), usize::MAX)[3], format!("/home/u/{user}"));
        assert_eq!(place(&gpt2()).unwrap(), "positions.py:5 in `<module>`");
    }

    #[test]
    fn the_budget_holds_and_what_is_left_out_is_counted() {
        let deep: Vec<Frame> = (1..=20).map(|line| python("@models/net.py", line, "forward")).collect();
        let stack = Stack { missing: Some("why".to_owned()), ..stack(&[&deep, &[python("run.py", 1, "main")]]) };
        (0..30).for_each(|budget| assert_eq!(lines(&stack, budget).len(), budget.min(22)));
        assert_eq!(lines(&stack, 6)[3..], ["models/net.py:4 in `forward`", "run.py:1 in `main`", "... 16 more frames"]);
        assert_eq!(lines(&stack, 22)[21], "(why)");
    }

    #[test]
    fn compiled_code_leads_to_the_users_line() {
        let frames = [
            native("/home/u/.triton/cache/X/__triton_launcher.cpython-312-x86_64-linux-gnu.so", "launch"),
            python("@triton/backends/nvidia/driver.py", 1, "CudaLauncher.__call__"),
            python("<string>", 5, "launcher"),
            python("@torch/_inductor/runtime/triton_heuristics.py", 1, "CachingAutotuner.run"),
            python("/tmp/torchinductor_u/ab/cab.py", 80, "Runner.call"),
            python("@torch/_functorch/aot_autograd.py", 1, "forward"),
            python("/home/u/compiled.py", 3, "<lambda>"),
            python("@torch/_dynamo/eval_frame.py", 1, "compile_wrapper"),
            python("/home/u/compiled.py", 4, "<module>"),
        ];
        assert_eq!(lines(&stack(&[&frames]), 8), ["compiled.py:3 in `<lambda>`", "compiled.py:4 in `<module>`"]);
        let typed = stack(&[&frames[..6], &[python("<string>", 2, "<module>")]]);
        assert_eq!(lines(&typed, 8), ["<string>:2 in `<module>`"]);
    }

    #[test]
    fn a_pytorch_that_runs_from_its_sources_is_folded_too() {
        let frames =
            [python("/src/pytorch/torch/nn/modules/module.py", 9, "_call_impl"), python("/torch/a.py", 1, "f")];
        assert_eq!(lines(&stack(&[&frames]), 8), ["a.py:1 in `f`"]);
    }

    #[test]
    fn an_installed_extension_shows_only_its_entry() {
        let extension = ["run_fwd<128>", "", "mha_fwd", "pybind11::cpp_function::dispatcher"];
        let stack = stack(&[&extension.map(|name| native("@attention.so", name)), &[python("a.py", 1, "f")]]);
        assert_eq!(lines(&stack, 8), ["`mha_fwd` in attention.so", "a.py:1 in `f`"]);
    }

    #[test]
    fn native_modules_of_pythons_own_are_folded() {
        let select = [native("/opt/conda/lib/python3.12/lib-dynload/select.so", "select_poll_poll_impl")];
        assert_eq!(lines(&stack(&[&select, &[python("train.py", 6, "step")]]), 8), ["train.py:6 in `step`"]);
    }

    #[test]
    fn a_backward_pass_has_its_node_and_its_call() {
        let engine = [
            native("@torch/lib/libtorch_cpu.so", "torch::autograd::generated::GatherBackward0::apply"),
            native("@torch/lib/libtorch_cpu.so", "torch::autograd::Engine::evaluate_function"),
            native("/usr/lib/x86_64-linux-gnu/libc.so.6", ""),
        ];
        let call = [python("@torch/_tensor.py", 1, "Tensor.backward"), python("train.py", 6, "step")];
        let whole = stack(&[&dispatch(), &engine, &call]);
        assert_eq!(lines(&whole, 8), ["the autograd node `GatherBackward0`", "during train.py:6 in `step`"]);
        assert_eq!(place(&whole).unwrap(), "the autograd node `GatherBackward0`, during train.py:6 in `step`");
        // A hook's own frames are certain, and have no node in front of them.
        let (hook, entry) =
            ([python("train.py", 2, "clip")], [python("@torch/autograd/graph.py", 1, "_engine_run_backward")]);
        let in_hook = stack(&[&hook, &entry, &call]);
        assert_eq!(lines(&in_hook, 8), ["train.py:2 in `clip`", "during train.py:6 in `step`"]);
        assert_eq!(place(&in_hook).unwrap(), "train.py:2 in `clip`");
        let bare = stack(&[&entry, &call]);
        assert_eq!(lines(&bare, 8), ["a backward pass, during train.py:6 in `step`"]);
        assert_eq!(place(&bare).unwrap(), lines(&bare, 8)[0]);
        assert_eq!(place(&stack(&[&dispatch(), &engine])).unwrap(), "the autograd node `GatherBackward0`");
    }

    #[test]
    fn an_installed_program_keeps_its_stack() {
        let program = [python("@server/model.py", 4, "attend"), python("@server/main.py", 9, "main")];
        let command = [saying("sys.exit(main())", python("/venv/bin/server", 8, "<module>"))];
        let worker = [
            python("/usr/lib/python3.12/multiprocessing/spawn.py", 1, "spawn_main"),
            python("<string>", 1, "<module>"),
        ];
        for start in [&command[..], &worker] {
            let stack = stack(&[&dispatch(), &program, start]);
            assert_eq!(lines(&stack, 8), ["server/model.py:4 in `attend`", "server/main.py:9 in `main`"]);
            assert_eq!(caller(&stack), Some(&program[0]));
        }
        assert_eq!(lines(&stack(&[&dispatch()]), 8).len(), 3, "plumbing is shown where there is nothing else");
    }

    #[test]
    fn the_runtime_and_the_insides_of_kernel_libraries_are_folded() {
        let frames = [
            native("/home/u/solver", ""),
            native("/home/u/solver", "cudaLaunchKernel"),
            compiled("/tmp/tmpxft_1.cudafe1.stub.c", 13, "__device_stub__Z5relaxPf"),
            compiled("/cuda/include/cub/device/dispatch.cuh", 1, "Invoke"),
            compiled("/usr/include/c++/12/bits/invoke.h", 1, "__invoke_impl"),
            compiled("/cuda/include/thrust/detail/sort.inl", 2, "thrust::sort<int*>"),
            compiled("/home/u/solver.cu", 88, "cudaMemcpyChecked"),
            native("/home/u/libmesh.so", "remesh"),
            native("/home/u/libmesh.so", ""),
            native("/usr/lib/x86_64-linux-gnu/libc.so.6", "__libc_start_main"),
            native("/home/u/solver", "_start"),
        ];
        let expected = [
            "sort.inl:2 in `thrust::sort<int*>`",
            "solver.cu:88 in `cudaMemcpyChecked`",
            "`remesh` in libmesh.so",
            "libmesh.so+0x1234",
        ];
        assert_eq!(lines(&stack(&[&frames]), 8), expected);
    }

    #[test]
    fn a_users_text_stays_on_its_line() {
        let frame = saying("\x1b[2J", python("a\ngpulog: b.py", 1, "f\r"));
        let stack = Stack { frames: vec![frame], missing: Some("x\ny".to_owned()) };
        for text in lines(&stack, 8).into_iter().chain(place(&stack)) {
            assert!(!text.contains(char::is_control), "{text:?}");
        }
    }
}
