//! The same message and the same failure for a tensor on the CPU. It needs no driver.

use super::message::{self, put_bytes};
use super::tensor::NamedTensor;
use crate::events::Batch;
use gpulog_decode::Site;
use gpulog_log::model::origin;
use gpulog_log::model::records::{Context, Records};
use gpulog_log::{BatchExt, Event};
use gpulog_process::clock::unix_nanos;
use gpulog_protocol::record::{Header, Warp};
use gpulog_protocol::types::Leaf;
use pyo3::prelude::*;
use std::sync::Arc;

/// A widened element.
#[derive(Clone, Copy)]
struct Element {
    /// Elements compare as their keys do.
    key: i128,
    bits: u64,
}

/// What the elements so far have.
#[pyclass(module = "gpulog._native")]
pub struct CpuScan {
    tensor: NamedTensor,
    seen: u64,
    /// The least and the greatest that are no NaN.
    extremes: Option<[Element; 2]>,
    nans: u64,
    infinities: u64,
    /// The index and the value of the first that is not finite.
    first: Option<(u64, f64)>,
    values: Vec<u8>,
}

impl CpuScan {
    fn add_element(&mut self, bits: u64) {
        let key = match self.tensor.dtype.widened {
            Leaf::F32 => self.add_float(f32::from_bits(bits as u32).into()),
            Leaf::F64 => self.add_float(f64::from_bits(bits)),
            Leaf::I32 => Some((bits as i32).into()),
            Leaf::I64 => Some((bits as i64).into()),
            _ => Some(bits.into()),
        };
        if let Some(element) = key.map(|key| Element { key, bits }) {
            let [least, most] = self.extremes.get_or_insert([element; 2]);
            *least = std::cmp::min_by_key(*least, element, |one| one.key);
            *most = std::cmp::max_by_key(*most, element, |one| one.key);
        }
        self.seen += 1;
    }

    /// Counts a float that is not finite. Returns its key, unless it is a NaN.
    fn add_float(&mut self, value: f64) -> Option<i128> {
        if !value.is_finite() {
            self.first.get_or_insert((self.seen, value));
            *(if value.is_nan() { &mut self.nans } else { &mut self.infinities }) += 1;
        }
        let magnitude = i128::from(value.abs().to_bits());
        (!value.is_nan()).then_some(if value.is_sign_negative() { !magnitude } else { magnitude })
    }

    fn element_bytes(&self) -> usize {
        4 * self.tensor.dtype.words()
    }
}

#[pymethods]
impl CpuScan {
    #[new]
    fn new(tensor: &NamedTensor) -> CpuScan {
        let tensor = tensor.clone();
        CpuScan { tensor, seen: 0, extremes: None, nans: 0, infinities: 0, first: None, values: Vec::new() }
    }

    /// Takes the next elements, widened.
    fn add(&mut self, elements: &[u8]) {
        let room = self.tensor.kept() * self.element_bytes() - self.values.len();
        self.values.extend(elements.iter().take(room));
        if self.element_bytes() == 4 {
            elements.as_chunks().0.iter().for_each(|&bytes| self.add_element(u32::from_le_bytes(bytes).into()));
        } else {
            elements.as_chunks().0.iter().for_each(|&bytes| self.add_element(u64::from_le_bytes(bytes)));
        }
    }

    fn message(&self) -> Batch {
        const NAN: u64 = u64::MAX;
        let mut words = message::label(&self.tensor);
        for bits in self.extremes.map_or([NAN; 2], |both| both.map(|element| element.bits)) {
            put_bytes(&bits.to_le_bytes()[..self.element_bytes()], &mut words);
        }
        words.extend(bytemuck::cast::<_, [u32; 4]>([self.nans, self.infinities]));
        words.push((self.values.len() / self.element_bytes()) as u32);
        put_bytes(&self.values, &mut words);

        let context =
            Context { site: Site::parse(&message::descriptor(&self.tensor)).ok().map(Arc::new), kernel: None };
        let time = unix_nanos();
        let header =
            Header { lanes: 1, time, warp: Warp { block_dim: [1, 1], ..Warp::default() }, ..Header::default() };
        let records = Records::new(Arc::new(origin::of_this_process(None, "CPU".to_owned())));
        Batch(gpulog_log::Batch::starting_with(Event::Message(records.into_single(context, header, &words))))
    }

    /// The text of a failed `assert_finite`, or `None` if all elements are finite.
    fn failure(&self) -> Option<String> {
        let (mut index, value) = self.first?;
        let mut position = self.tensor.shape.clone();
        for size in position.iter_mut().rev() {
            (index, *size) = (index / *size, index % *size);
        }
        let (start, count) = (self.tensor.start_of_failure(), self.nans + self.infinities);
        Some(format!("{start}{count} of {} elements; the first is {value} at {position:?}", self.seen))
    }
}
