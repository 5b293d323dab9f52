//! Input for the property tests of the parsers.

use rand::{RngExt, seq::IndexedRandom};

/// `count` texts, each of up to `max_pieces` of `pieces`.
pub(crate) fn texts(pieces: &[&str], max_pieces: usize, count: usize) -> Vec<String> {
    let mut random = rand::rng();
    let text = |_| {
        let length = random.random_range(0..=max_pieces);
        (0..length).map(|_| *pieces.choose(&mut random).unwrap()).collect()
    };
    (0..count).map(text).collect()
}
