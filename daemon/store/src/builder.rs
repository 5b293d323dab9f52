//! Fills a new tree from whatever could be read of a damaged or an older store.

use prost::Message;

use crate::{
    Error,
    directory::{self, DAMAGED, Directory},
    layout::{Changes, Gap, Key, Kind, Record, State},
    loss::Missing,
    summary::Summary,
    tree::Tree,
};

const BATCH_BYTES: usize = 256 << 10;

/// Takes records in order of `seq`, notes those that are left out, and makes the summaries anew.
pub(crate) struct Builder<'a> {
    dir: &'a Directory,
    tree: Tree,
    batch: Changes,
    batch_bytes: usize,
    summary: Summary,
    /// The last `seq` that has been added or passed over.
    seq: u64,
    gaps: Vec<Gap>,
    pub(crate) missing: Missing,
}

impl<'a> Builder<'a> {
    /// `state` is the old store's, and says which records there should be.
    pub(crate) fn new(dir: &'a Directory, state: State) -> Result<Self, Error> {
        Ok(Self {
            dir,
            seq: state.anchor.seq,
            tree: dir.new_tree(State { is_open: false, ..state })?,
            batch: Changes::new(),
            batch_bytes: 0,
            summary: Summary::default(),
            gaps: Vec::new(),
            missing: Missing::default(),
        })
    }

    /// Adds a value. A record must follow the one before it.
    pub(crate) fn add(&mut self, key: Key, value: Vec<u8>) -> Result<(), Error> {
        match key.kind() {
            _ if value.is_empty() => return Ok(()),
            Some(Kind::Record) if key.number() > self.seq => {
                // One that cannot be decoded is passed over, and so counts as lost.
                let record = Record::decode(value.as_slice()).map_err(Error::from);
                let Ok(entry) = record.and_then(|record| record.entry()) else { return Ok(()) };
                self.pass_over_until(key.number() - 1);
                self.seq = key.number();
                self.summary.add(&entry);
                self.summary.write_if_full(self.seq, &mut self.batch);
            }
            Some(Kind::Exit) if key.number() > self.tree.state.anchor.seq => {}
            Some(Kind::Card | Kind::Budget) => {}
            _ => return Ok(()),
        }
        self.batch_bytes += value.len();
        self.batch.insert(key, value);
        if self.batch_bytes >= BATCH_BYTES {
            self.write_batch()?;
        }
        Ok(())
    }

    fn pass_over_until(&mut self, last: u64) {
        while self.seq < last {
            self.seq += 1;
            Gap::push(&mut self.gaps, self.seq);
            if !self.tree.state.is_gone(self.seq) {
                Gap::push(&mut self.missing.records, self.seq);
            }
            self.summary.write_if_full(self.seq, &mut self.batch);
        }
    }

    fn write_batch(&mut self) -> Result<(), Error> {
        self.dir.check_room(&self.tree.file, self.batch_bytes)?;
        self.tree.apply(&self.batch)?;
        self.batch.clear();
        self.batch_bytes = 0;
        Ok(())
    }

    /// Puts the new tree in place. If anything was lost, it says so, and the old files are kept.
    pub(crate) fn install(mut self) -> Result<Tree, Error> {
        self.pass_over_until(self.tree.state.seq);
        self.tree.state.seq = self.seq;
        self.tree.state.gaps = std::mem::take(&mut self.gaps);
        let loss = self.missing.to_loss();
        self.tree.state.losses.extend(loss.clone());
        self.write_batch()?;

        let aside = loss.as_ref().map(|loss| directory::aside(&self.dir.path, DAMAGED, loss.at));
        self.dir.install(&self.tree, aside.as_deref())?;
        if let Some(loss) = loss {
            tracing::error!("{}", loss.text);
        }
        Ok(self.tree)
    }
}
