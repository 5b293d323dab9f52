//! Writes the fields whose JSON form differs from their wire form. Unset ones become `null`.

use serde::{Serialize, Serializer};

use crate::Word;

pub(crate) fn word<W: Word, S: Serializer>(value: &i32, to: S) -> Result<S::Ok, S::Error> {
    W::try_from(*value).ok().map(W::word).filter(|word| *word != "unspecified").serialize(to)
}

pub(crate) fn time<S: Serializer>(millis: &i64, to: S) -> Result<S::Ok, S::Error> {
    match jiff::Timestamp::from_millisecond(*millis) {
        Ok(time) if *millis != 0 => to.collect_str(&time),
        _ => to.serialize_none(),
    }
}
