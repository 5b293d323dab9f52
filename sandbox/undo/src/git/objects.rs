//! Reads blobs from a folder of git objects.
//!
//! Alternates are not followed: what another repository holds cannot be kept from its `git gc`.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
};

use approvald_git::ObjectId;
use gix_pack::{Bundle, cache::Never, data::decode::header::ResolvedBase};
use gix_zlib::Inflate;
use sha2::Digest;

use crate::{storage::files, tree::GitId};

thread_local! {
    /// Making one costs more than reading a small object.
    static INFLATE: RefCell<Inflate> = RefCell::default();
}

impl GitId {
    pub fn new(id: ObjectId) -> Option<Self> {
        let bytes = id.as_bytes();
        bytes.try_into().map(Self::Sha1).or_else(|_| bytes.try_into().map(Self::Sha256)).ok()
    }

    pub fn object_id(self) -> ObjectId {
        match self {
            Self::Sha1(bytes) => ObjectId::Sha1(bytes),
            Self::Sha256(bytes) => ObjectId::Sha256(bytes),
        }
    }
}

/// The id that git would give to `bytes`, with the same kind of hash as `like`.
pub(crate) fn blob_id(bytes: &[u8], like: GitId) -> GitId {
    let header = format!("blob {}\0", bytes.len());
    match like {
        GitId::Sha1(_) => {
            GitId::Sha1(sha1::Sha1::new_with_prefix(header).chain_update(bytes).finalize().into())
        }
        GitId::Sha256(_) => GitId::Sha256(
            sha2::Sha256::new_with_prefix(header).chain_update(bytes).finalize().into(),
        ),
    }
}

/// The objects in one folder. Its packs stay mapped into memory, so keep it only briefly.
pub(crate) struct Objects {
    packs: Vec<Bundle>,
    loose: gix_odb::loose::Store,
}

impl Objects {
    /// Opens the objects in `dir` whose ids are of the same kind as `like`.
    pub fn open(dir: &Path, like: GitId) -> Self {
        let kind = like.object_id().kind();
        let packs = pack_files(dir).filter_map(|path| Bundle::at(path, kind).ok()).collect();
        Self { packs, loose: gix_odb::loose::Store::at(dir, kind) }
    }

    pub fn is_packed(&self, id: GitId) -> bool {
        self.packs.iter().any(|pack| pack.index.lookup(id.object_id()).is_some())
    }

    /// The size of a blob, from its header.
    pub fn size(&self, id: GitId) -> Option<u64> {
        let id = id.object_id();
        let packed = self.packs.iter().find_map(|Bundle { pack, index }| {
            let entry =
                |id: &gix_hash::oid| pack.entry(index.pack_offset_at_index(index.lookup(id)?)).ok();
            let base = |id: &gix_hash::oid| Ok(entry(id).map(ResolvedBase::InPack));
            let found = entry(&id)?;
            INFLATE.with_borrow_mut(|inflate| pack.decode_header(found, inflate, &base)).ok()
        });
        packed
            .map(|header| header.object_size)
            .or_else(|| Some(self.loose.try_header(&id).ok()??.0))
    }

    /// The bytes of a blob, checked against its id.
    pub fn blob(&self, id: GitId) -> Option<Vec<u8>> {
        let object_id = id.object_id();
        let mut buffer = Vec::new();
        let intact = |bytes: &[u8]| (blob_id(bytes, id) == id).then(|| bytes.to_vec());
        let packed = self.packs.iter().find_map(|pack| {
            INFLATE.with_borrow_mut(|inflate| {
                intact(pack.find(&object_id, &mut buffer, inflate, &mut Never).ok()??.0.data)
            })
        });
        packed.or_else(|| intact(self.loose.try_find(&object_id, &mut buffer).ok()??.data))
    }
}

/// The packs in a folder of objects.
pub(super) fn pack_files(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::list_of(&dir.join("pack"), "pack")
}
