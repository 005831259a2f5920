//! A generation, and the draft that becomes one.

use std::sync::Arc;

use bytes::Bytes;
use ysearch_model::{Digest, FencingEpoch, GenerationId, GenerationNumber, NamespaceName, Schema};
use ysearch_proto::storage as proto;

use crate::{CatalogError, Change, Refusal, SchemaLink, State, StoredSince, encoding};

/// A checkpoint and its deltas. All are read at once, and each delta names those before it.
const MAX_CHAIN_LINKS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Generation {
    pub id: GenerationId,
    pub created_ms: u64,
    /// The current schema, or after a drop the last one.
    pub schema: Arc<Schema>,
    pub stored_since: StoredSince,
    pub state: State,
    /// From the last checkpoint to this generation, so never empty.
    pub(crate) chain: Vec<Link>,
}

/// Names a generation's object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub id: GenerationId,
    pub size: u64,
    pub digest: Digest,
}

impl Link {
    pub(crate) fn to(id: GenerationId, bytes: &[u8]) -> Self {
        Self { id, size: bytes.len() as u64, digest: Digest::of(bytes) }
    }
}

impl Generation {
    pub fn digest(&self) -> Digest {
        self.link().digest
    }

    pub fn link(&self) -> Link {
        self.chain[self.chain.len() - 1]
    }

    /// The generation that a user means by a number or by a snapshot's name.
    pub fn number_of(
        &self,
        namespace: &NamespaceName,
        at: &str,
    ) -> Result<GenerationNumber, CatalogError> {
        let named = || self.state.snapshots.get(at).map(|link| link.id.number);
        at.parse().ok().map(GenerationNumber).or_else(named).ok_or_else(|| {
            let name = at[..at.floor_char_boundary(128)].to_owned();
            CatalogError::NoSnapshot { namespace: namespace.clone(), name }
        })
    }

    /// How many generation objects it takes to load it.
    pub fn chain_length(&self) -> usize {
        self.chain.len()
    }

    /// The generation of this lineage that has the number, this one included.
    pub fn ancestor(&self, number: GenerationNumber) -> Option<GenerationId> {
        let turns = &self.state.turns;
        let turn = turns[..turns.partition_point(|turn| turn.number <= number)].last()?;
        (number <= self.id.number).then_some(GenerationId { number, ..*turn })
    }

    /// A generation descends from itself, and is taken to descend from any that is older than
    /// the turns that it remembers.
    pub fn descends_from(&self, id: GenerationId) -> bool {
        let is_forgotten = |first: &GenerationId| id.number < first.number && id < *first;
        self.ancestor(id.number) == Some(id) || self.state.turns.first().is_some_and(is_forgotten)
    }
}

/// The next generation, while changes are still being made to it.
#[derive(Debug)]
pub struct Draft {
    id: GenerationId,
    parent_chain: Vec<Link>,
    schema: Option<Arc<Schema>>,
    stored_since: StoredSince,
    state: State,
    changes: Vec<Change>,
    new_schemas: Vec<(SchemaLink, Bytes)>,
}

/// A draft in the form that the bucket holds.
pub(crate) struct Finished {
    pub generation: Generation,
    pub bytes: Bytes,
    pub new_schemas: Vec<(SchemaLink, Bytes)>,
}

impl Draft {
    pub fn new(parent: Option<&Generation>, fencing_epoch: FencingEpoch) -> Self {
        let number = parent.map(|parent| parent.id.number).unwrap_or_default().next();
        Self {
            id: GenerationId { fencing_epoch, number },
            parent_chain: parent.map(|parent| parent.chain.clone()).unwrap_or_default(),
            schema: parent.map(|parent| parent.schema.clone()),
            stored_since: parent.map(|parent| parent.stored_since.clone()).unwrap_or_default(),
            state: parent.map(|parent| parent.state.clone()).unwrap_or_default(),
            changes: Vec::new(),
            new_schemas: Vec::new(),
        }
    }

    pub fn id(&self) -> GenerationId {
        self.id
    }

    pub fn parent(&self) -> Option<GenerationId> {
        self.parent_chain.last().map(|link| link.id)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// None while the namespace does not exist.
    pub fn schema(&self) -> Option<&Schema> {
        self.schema.as_deref().filter(|_| !self.state.is_dropped())
    }

    pub fn apply(&mut self, change: Change) -> Result<(), Refusal> {
        self.state.apply(&change, self.id)?;
        self.changes.push(change);
        Ok(())
    }

    /// Makes a schema current, and has it stored with the generation.
    pub fn set_schema(&mut self, schema: Schema) -> Result<(), Refusal> {
        let stored_since = StoredSince::of(&schema, self.schema().zip(Some(&self.stored_since)));
        let bytes = encoding::schema(&schema, &stored_since);
        let (size, digest) = (bytes.len() as u64, Digest::of(&bytes));
        let link = SchemaLink { version: schema.version, size, digest };
        self.apply(Change::Schema(link))?;
        (self.schema, self.stored_since) = (Some(Arc::new(schema)), stored_since);
        self.new_schemas.push((link, bytes));
        Ok(())
    }

    /// None if there is nothing to write.
    pub(crate) fn finish(self, created_ms: u64) -> Option<Finished> {
        let Self { id, parent_chain: mut chain, stored_since, state, changes, new_schemas, .. } =
            self;
        let schema = self.schema.filter(|_| !changes.is_empty())?;
        let parent = chain.last().map(|link| encoding::id(link.id));
        // The state after a drop is smaller than any chain, and a restore needs none of it.
        let starts_anew = |change| matches!(change, &Change::Checkpoint | &Change::Restore { .. });
        if chain.len() >= MAX_CHAIN_LINKS || state.is_dropped() || changes.iter().any(starts_anew) {
            chain.clear();
        }
        let bytes = encoding::checked(&proto::Generation {
            id: Some(encoding::id(id)),
            parent,
            created_ms,
            changes: changes.iter().map(Into::into).collect(),
            checkpoint: chain.is_empty().then(|| (&state).into()),
            chain: chain.iter().map(Into::into).collect(),
        });
        chain.push(Link::to(id, &bytes));
        let generation = Generation { id, created_ms, schema, stored_since, state, chain };
        Some(Finished { generation, bytes, new_schemas })
    }
}
