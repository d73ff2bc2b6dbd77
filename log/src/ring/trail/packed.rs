//! A launch's arguments as a ring file holds them: for each, a word with its size and then its bytes, padded with
//! zeros to whole words.

/// The most bytes that CUDA allows for all of a kernel's parameters.
const MAX_VALUE: u64 = 32 << 10;
/// A kernel with more parameters has no known arguments.
pub const MAX_VALUES: usize = 1_024;

/// The number of words that values of these sizes take.
pub fn words_for(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().map(|size| 1 + size.div_ceil(8)).sum()
}

/// Calls `put` with each word of one value, and with its place at the start of `room`. Returns the rest of the room, or
/// `None` if the value does not fit.
#[inline(always)]
pub fn pack_value<'r, P>(value: &[u8], room: &'r [P], mut put: impl FnMut(&P, u64)) -> Option<&'r [P]> {
    let (whole_words, last_bytes) = value.as_chunks();
    let (size, room) = room.split_first()?;
    let (places, room) = room.split_at_checked(whole_words.len())?;
    put(size, value.len() as u64);
    places.iter().zip(whole_words).for_each(|(place, &word)| put(place, u64::from_le_bytes(word)));
    let last_word = match *last_bytes {
        [] => return Some(room),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => last_bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let (place, room) = room.split_first()?;
    put(place, last_word);
    Some(room)
}

/// The packed form of these values.
pub fn to_bytes<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for value in values {
        bytes.extend((value.len() as u64).to_le_bytes());
        bytes.extend(value);
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
    bytes
}

/// The values again. `None` if the bytes are damaged.
pub fn unpack(mut bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let (size, rest) = bytes.split_first_chunk()?;
        let size = u64::from_le_bytes(*size);
        if size > MAX_VALUE || values.len() == MAX_VALUES {
            return None;
        }
        let (padded, rest) = rest.split_at_checked(size.next_multiple_of(8) as usize)?;
        values.push(&padded[..size as usize]);
        bytes = rest;
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_every_size_come_back() {
        let values: Vec<Vec<u8>> = (0..=25).map(|size| (1..=size).collect()).collect();
        let bytes = to_bytes(values.iter().map(Vec::as_slice));
        assert_eq!(bytes.len(), 8 * words_for(0..=25));
        assert_eq!(unpack(&bytes).unwrap(), values);
        let (room, mut in_place) = (vec![(); words_for(0..=25)], Vec::new());
        let put = |room, value: &Vec<u8>| pack_value(value, room, |(), word| in_place.extend(word.to_le_bytes()));
        assert_eq!(values.iter().try_fold(&room[..], put), Some(&[][..]));
        assert_eq!(in_place, bytes);
        assert_eq!(pack_value(&[0; 9], &room[..2], |(), _| {}), None);
        assert_eq!(unpack(&bytes[..bytes.len() - 8]), None);
        assert_eq!(unpack(&[0xff; 16]), None);
    }
}
