//! Writes trees to the packs and reads them back. Each folder is a blob that names those of its
//! subfolders, so a snapshot writes only the folders on the way to a change.

use std::{ffi::OsString, sync::Arc};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    derived::Zone,
    error::Error,
    record::Part,
    storage::{Batch, Packs},
    tree::{Folder, Node, StoredNode},
};

/// The entries of a folder, as they are stored.
#[derive(Deserialize, Serialize)]
pub(crate) struct Listing {
    zone: Zone,
    pub entries: Vec<(OsString, StoredNode)>,
}

/// Writes the folders that the packs lack. If `batch` is not sealed, the tree must be dropped.
pub(crate) fn write(node: &Node, batch: &Batch<'_>) -> Result<StoredNode, Error> {
    node.try_map(|folder| {
        if let Some(blob) = folder.stored.get().filter(|blob| batch.packs.holds(**blob)) {
            return Ok(*blob);
        }
        // What a tool made is of no use later, apart from the name of its top folder.
        let is_kept = |node: &Node| folder.zone == Zone::Work || node.summary().own;
        let entries = folder.entries().par_iter().filter(|(_, node)| is_kept(node));
        let entries = entries.map(|(name, node)| Ok((name.clone(), write(node, batch)?)));
        let entries = entries.collect::<Result<_, Error>>()?;
        let blob = batch.put_value(&Listing { zone: folder.zone, entries })?;
        Ok(*folder.stored.get_or_init(|| blob))
    })
}

pub(crate) fn read(node: &StoredNode, packs: &Packs) -> Result<Node, Error> {
    node.try_map(|blob| {
        let listing: Listing = packs.value(*blob)?;
        let entries = listing.entries.into_par_iter();
        let entries = entries.map(|(name, node)| Ok((name, read(&node, packs)?)));
        let mut folder = Folder::new(listing.zone, entries.collect::<Result<_, Error>>()?);
        folder.stored = (*blob).into();
        Ok(Arc::new(folder))
    })
}

pub(crate) fn write_parts(parts: &[Part<Node>], batch: &Batch<'_>) -> Result<Vec<Part>, Error> {
    parts.iter().map(|part| part.try_map(|node| write(node, batch))).collect()
}

pub(crate) fn read_parts(parts: &[Part], packs: &Packs) -> Result<Vec<Part<Node>>, Error> {
    parts.iter().map(|part| part.try_map(|node| read(node, packs))).collect()
}
