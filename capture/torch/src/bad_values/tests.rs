//! `tests/torch` checks the rules against PyTorch's own operators. These need no PyTorch.

use super::*;
use crate::schema::Schema;
use crate::value::{Device, Dtype, Tensor, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::cell::Cell;
use std::sync::Arc;

const EMBEDDING: &str = "aten::embedding(Tensor weight, Tensor indices) -> Tensor";
const INDEX: &str = "aten::index.Tensor(Tensor self, Tensor?[] indices) -> Tensor";
const GPU: Device = Device::Cuda(0);
/// Where the one tensor with elements lies.
const BASE: u64 = 0x1000;

fn call(schema: &str, arguments: Vec<Value>, parent: Option<Call>) -> Call {
    let schema = Box::leak(Box::new(Schema::parse(schema).unwrap()));
    Call { schema, arguments, parent: parent.map(Arc::new), sequence: None }
}

fn shaped(sizes: &[i64]) -> Value {
    Value::Tensor(Tensor::new(None, Dtype::Float32, GPU, sizes, &vec![0; sizes.len()]))
}

fn stored(dtype: Dtype, sizes: &[i64], strides: &[i64]) -> Value {
    Value::Tensor(Tensor::new(Some(BASE), dtype, GPU, sizes, strides))
}

fn longs(numbers: &[i64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// A read past the memory's end panics.
fn find(call: &Call, memory: &[u8]) -> Result<BadValue, String> {
    let read = |device, address: u64, into: &mut [u8]| {
        if device != GPU {
            return Err("it is on the CPU");
        }
        into.copy_from_slice(&memory[(address - BASE) as usize..][..into.len()]);
        Ok(())
    };
    find_bad_value(call, &read).unwrap().bad_value
}

fn said(call: &Call, memory: &[u8]) -> String {
    find(call, memory).map_or_else(|why| why, |bad| bad.to_string())
}

#[test]
fn each_operator_has_its_own_rule_for_negative_indices() {
    let indices = || stored(Dtype::Int64, &[3], &[1]);
    let along = |name: &str| {
        let schema = format!("aten::{name}(Tensor self, int dim, Tensor index) -> Tensor");
        call(&schema, vec![shaped(&[2, 5]), Value::Int(-1), indices()], None)
    };
    let subscript = |parent| call(INDEX, vec![shaped(&[2, 5]), Value::List(vec![Value::None, indices()])], parent);
    let memory = longs(&[4, -5, -6]);
    let refused =
        "index[1] is -5, but this operator does not accept a negative index, and dimension 1 of self has size 5";
    let wrapped = "index[2] is -6, but dimension 1 of self has size 5";
    assert_eq!(said(&along("scatter_add_"), &memory), refused);
    assert_eq!(said(&along("index_fill"), &memory), wrapped);
    assert_eq!(said(&subscript(None), &memory), "indices[1][2] is -6, but dimension 1 of self has size 5");
    assert_eq!(said(&subscript(Some(along("index_add"))), &memory), wrapped);
}

#[test]
fn a_class_may_be_ignored() {
    let loss = |ignored| {
        let arguments = vec![shaped(&[3, 10]), stored(Dtype::Int64, &[3], &[1]), Value::Int(ignored)];
        call("aten::nll_loss(Tensor self, Tensor target, SymInt ignore_index=-100) -> Tensor", arguments, None)
    };
    let memory = longs(&[9, -100, 10]);
    assert_eq!(said(&loss(-100), &memory), "target[2] is 10, but there are 10 classes, numbered from 0");
    assert_eq!(said(&loss(10), &memory), "target[1] is -100, but a class can't be negative, and ignore_index is 10");
}

#[test]
fn weights_are_finite_and_no_row_is_zero() {
    let sample = call("aten::multinomial(Tensor self) -> Tensor", vec![stored(Dtype::Float32, &[2, 2], &[2, 1])], None);
    for (weights, expected) in [
        ([0.0, 3.0, 1.0, 0.0], "its arguments pass every check that gpulog knows"),
        ([1.0, 0.0, -0.0, 0.0], "self[1] is all zeros, but some probability must be above 0"),
        ([1.0, 0.0, 0.0, f32::NAN], "self[1, 1] is nan, but it must be finite, and not negative"),
        ([1.0, f32::INFINITY, 0.0, 0.0], "self[0, 1] is inf, but it must be finite, and not negative"),
        ([-0.1, 0.0, 0.0, 0.0], "self[0, 0] is -0.1, but it must be finite, and not negative"),
    ] {
        assert_eq!(said(&sample, weights.map(f32::to_le_bytes).as_flattened()), expected);
    }
}

#[test]
fn an_index_on_the_cpu_is_judged_while_it_lives() {
    let mut elements = vec![0i64; MAX_ON_CPU as usize + 1];
    elements[1] = 4;
    let address = Some(elements.as_ptr().expose_provenance() as u64);
    let calls = [1, 2, elements.len() as i64].map(|rows| {
        let on_cpu = Value::Tensor(Tensor::new(address, Dtype::Int64, Device::Cpu, &[rows, 1], &[1, 1]));
        let index = call(INDEX, vec![shaped(&[4]), Value::List(vec![on_cpu])], None);
        // SAFETY: the vector has all of the tensor's elements.
        unsafe { judge_indices_on_cpu(&index) };
        index
    });
    drop(elements);
    assert_eq!(
        calls.map(|index| said(&index, &[])),
        [
            "its arguments pass every check that gpulog knows",
            "indices[0][1, 0] is 4, but dimension 0 of self has size 4",
            "`indices[0]` could not be read, since it is on the CPU",
        ]
    );
}

#[test]
fn reading_stops_at_its_limit_and_says_so() {
    let lookup = call(EMBEDDING, vec![shaped(&[4, 8]), stored(Dtype::Int64, &[1 << 20], &[1 << 20])], None);
    let bytes = Cell::new(0);
    let count = |_, _, into: &mut [u8]| {
        bytes.set(bytes.get() + into.len());
        Ok(())
    };
    let why = find_bad_value(&lookup, &count).unwrap().bad_value.unwrap_err();
    assert_eq!((why.as_str(), bytes.get()), ("only the first 65536 elements of `indices` were read", 64 << 20));

    let once = |_, address, _: &mut [u8]| if address == BASE { Ok(()) } else { Err("the time was up") };
    let why = find_bad_value(&lookup, &once).unwrap().bad_value.unwrap_err();
    assert_eq!(why, "only the first 1 elements of `indices` were read, since the time was up");
}

#[test]
fn what_has_no_rule_or_no_elements_is_not_read() {
    let never = |_, _, _: &mut [u8]| panic!("nothing is to be read");
    assert!(find_bad_value(&call("mine::index(Tensor self) -> Tensor", vec![shaped(&[1])], None), &never).is_none());
    for (indices, why) in [
        (Value::OpaqueTensor, "its arguments are not ordinary tensors and numbers"),
        (shaped(&[3]), "the storage of `indices` does not hold its elements"),
        (stored(Dtype::Int64, &[0, 3], &[3, 1]), "its arguments pass every check that gpulog knows"),
    ] {
        let lookup = call(EMBEDDING, vec![shaped(&[4, 8]), indices], None);
        assert_eq!(find_bad_value(&lookup, &never).unwrap().bad_value.unwrap_err(), why);
    }
}

#[test]
fn an_assertions_file_tells_operators_apart() {
    let lookup = call(EMBEDDING, Vec::new(), None);
    assert!(has_rule_in(&lookup, "/pytorch/aten/src/ATen/native/cuda/IndexKernelUtils.cu"));
    assert!(!has_rule_in(&lookup, "/pytorch/aten/src/ATen/native/cuda/Loss.cu"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(23), ..ProptestConfig::default() })]

    #[test]
    fn the_first_bad_element_is_found_with_any_strides(
        geometry in prop::collection::vec((1..5i64, prop_oneof![0..4i64, 100..400i64]), 0..4),
        chosen in prop::collection::vec(any::<prop::sample::Index>(), 0..3),
    ) {
        let (sizes, strides): (Vec<i64>, Vec<i64>) = geometry.into_iter().unzip();
        let mut elements = vec![(Vec::new(), 0)];
        for (&size, &stride) in sizes.iter().zip(&strides) {
            let extend = |(position, offset): (Vec<u64>, usize)| {
                (0..size).map(move |index| ([&position[..], &[index as u64]].concat(), offset + (index * stride) as usize))
            };
            elements = elements.into_iter().flat_map(extend).collect();
        }
        // What lies between the elements is bad too, and must not be reported.
        let mut memory = vec![99; elements.last().unwrap().1 + 1];
        elements.iter().for_each(|&(_, offset)| memory[offset] = 3);
        chosen.iter().for_each(|index| memory[index.get(&elements).1] = 4);
        let expected = elements.into_iter().find(|&(_, offset)| memory[offset] == 4).map(|(position, _)| position);
        let lookup = call(EMBEDDING, vec![shaped(&[4, 8]), stored(Dtype::Int64, &sizes, &strides)], None);
        prop_assert_eq!(find(&lookup, &longs(&memory)).ok().map(|bad| bad.position), expected);
    }
}
