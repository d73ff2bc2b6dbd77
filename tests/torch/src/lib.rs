//! An observer for the scripts, which keeps what it sees as JSON.

use gpulog_torch::{Call, Finding, Observer, Value, find_bad_value};
use serde_json::{Value as Json, json};
use std::ffi::{CString, c_char};
use std::sync::{Arc, Mutex};

static EVENTS: Mutex<Vec<Json>> = Mutex::new(Vec::new());
static BAD_VALUES: Mutex<Vec<String>> = Mutex::new(Vec::new());

fn keep(event: Json) {
    EVENTS.lock().unwrap().push(event);
}

fn to_json(value: &Value) -> Json {
    match value {
        Value::None => Json::Null,
        Value::Tensor(tensor) => json!({
            "address": tensor.address, "storage": tensor.storage, "dtype": tensor.dtype.name(),
            "device": format!("{:?}", tensor.device), "sizes": tensor.sizes(), "strides": tensor.strides(),
        }),
        Value::OpaqueTensor => json!("opaque"),
        Value::Int(number) => json!(number),
        Value::Float(number) => json!(number),
        Value::Bool(truth) => json!(truth),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Other => json!("other"),
    }
}

struct Keeper;

impl Observer for Keeper {
    fn start(&self, call: &Arc<Call>) {
        let read = |_, address: u64, into: &mut [u8]| {
            let source = std::ptr::with_exposed_provenance::<u8>(address as usize);
            // SAFETY: only the arguments of running calls are read, and this PyTorch has no device but the CPU.
            unsafe { source.copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
            Ok(())
        };
        if let Some(Finding { call, bad_value: Ok(bad) }) = find_bad_value(call, &read) {
            BAD_VALUES.lock().unwrap().push(format!("{} got {}: {bad}", call.schema.name, bad.problem));
        }
    }

    fn end(&self, call: &Arc<Call>, outputs: Option<&[Value]>) {
        let name = |call: &Call| call.schema.name.clone();
        let arguments = call.named().map(|(parameter, value)| (parameter.name.clone(), to_json(value)));
        let aliasing = call.schema.parameters.iter().map(|parameter| format!("{:?}", parameter.aliasing));
        keep(json!({
                "name": call.schema.name, "overload": call.schema.overload, "kind": format!("{:?}", call.schema.kind),
                "arguments": arguments.collect::<serde_json::Map<_, _>>(), "aliasing": aliasing.collect::<Json>(),
                "outputs": outputs.map(|outputs| outputs.iter().map(to_json).collect::<Json>()),
                "chain": call.chain().map(name).collect::<Json>(), "node": call.backward_node().map(name),
                "outermost": call.outermost_operator().map(name),
                "sequence": call.sequence.map(|sequence| [sequence.thread, sequence.number]),
                "is_current": gpulog_torch::current().is_some_and(|current| Arc::ptr_eq(&current, call)),
        }));
    }
}

#[unsafe(no_mangle)]
extern "C" fn observe() {
    gpulog_torch::observe(Some(&Keeper), |why| keep(json!({ "refused": why })));
}

#[unsafe(no_mangle)]
extern "C" fn observe_only() {
    gpulog_torch::observe(None, |why| keep(json!({ "refused": why })));
}

/// The names of the running calls, from the inside outwards. The text is never freed.
#[unsafe(no_mangle)]
extern "C" fn running() -> *mut c_char {
    let current = gpulog_torch::current();
    let names = current.iter().flat_map(|call| call.chain()).map(|call| call.schema.name.as_str());
    CString::new(names.collect::<Vec<_>>().join(" ")).unwrap().into_raw()
}

/// Empties a list. The text is never freed.
fn taken<T: Into<Json>>(list: &Mutex<Vec<T>>) -> *mut c_char {
    CString::new(Json::from(std::mem::take(&mut *list.lock().unwrap())).to_string()).unwrap().into_raw()
}

#[unsafe(no_mangle)]
extern "C" fn take() -> *mut c_char {
    taken(&EVENTS)
}

#[unsafe(no_mangle)]
extern "C" fn take_bad_values() -> *mut c_char {
    taken(&BAD_VALUES)
}
