//! Finds the nested repositories in a git index.

/// The bytes of an entry before its object id.
const STAT_BYTES: usize = 40;
const GITLINK: u32 = 0o16;

/// The paths of the entries that are repositories. `None`: the index is not understood.
pub(crate) fn gitlinks(index: &[u8], id_bytes: usize) -> Option<Vec<String>> {
    if index.is_empty() {
        return Some(Vec::new());
    }
    let number = |at: usize| Some(u32::from_be_bytes(*index.get(at..)?.first_chunk()?));
    let version = number(4).filter(|it| index.starts_with(b"DIRC") && (2..=4).contains(it))?;
    let (mut at, mut path, mut found) = (12, Vec::new(), Vec::new());
    for _ in 0..number(8)? {
        let (start, mode) = (at, number(at + 24)?);
        at += STAT_BYTES + id_bytes;
        at += if index.get(at)? & 0x40 == 0 { 2 } else { 4 };
        // Version 4 gives how much of the previous path to drop.
        let mut dropped = path.len();
        if version == 4 {
            dropped = 0;
            loop {
                let byte = *index.get(at)?;
                at += 1;
                dropped = dropped.checked_mul(128)? | usize::from(byte & 0x7f);
                if byte < 0x80 {
                    break;
                }
                dropped += 1;
            }
        }
        path.truncate(path.len().checked_sub(dropped)?);
        let name = std::ffi::CStr::from_bytes_until_nul(index.get(at..)?).ok()?.to_bytes();
        path.extend_from_slice(name);
        at += name.len() + 1;
        if version < 4 {
            at = start + (at - start).next_multiple_of(8);
        }
        if mode >> 12 == GITLINK {
            found.push(String::from_utf8(path.clone()).ok()?);
        }
    }
    // A split index keeps most of its entries in another file.
    (!index.get(at..)?.starts_with(b"link")).then_some(found)
}
