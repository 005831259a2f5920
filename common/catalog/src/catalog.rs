//! One namespace's generations in the bucket: writing one, and reading one back.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use ysearch_model::{Digest, GenerationId, Malformed, NamespaceName, Schema};
use ysearch_proto::storage as proto;
use ysearch_store::{Bucket, StoreError, names};

use crate::{
    Change, Draft, Generation, Link, SchemaLink, State, StoredSince,
    encoding::{self, read_all},
    generation::Finished,
};

/// How many objects are asked for at once, where there may be any number.
pub(crate) const PARALLEL_READS: usize = 32;

#[derive(Clone, Debug)]
pub struct Catalog {
    pub(crate) bucket: Bucket,
    pub(crate) namespace: NamespaceName,
}

/// One generation's object, decoded.
pub(crate) struct Entry {
    pub link: Link,
    pub parent: Option<GenerationId>,
    pub created_ms: u64,
    pub changes: Vec<Change>,
    checkpoint: Option<State>,
    chain: Vec<Link>,
}

/// Every name that has a folder in the bucket, in order, dropped ones too. It lists.
pub async fn namespaces(bucket: &Bucket) -> Result<Vec<NamespaceName>, StoreError> {
    let folders = bucket.list_folders(&names::namespaces()).await?;
    let mut namespaces: Vec<_> =
        folders.iter().filter_map(|folder| folder.filename()?.parse().ok()).collect();
    namespaces.sort();
    Ok(namespaces)
}

impl Catalog {
    pub fn new(bucket: Bucket, namespace: NamespaceName) -> Self {
        Self { bucket, namespace }
    }

    /// Writes a draft's schemas and then its generation, which is not committed yet. A draft
    /// without changes gives none.
    pub async fn write(
        &self,
        draft: Draft,
        created_ms: u64,
    ) -> Result<Option<Generation>, StoreError> {
        let Some(Finished { generation, bytes, new_schemas }) = draft.finish(created_ms) else {
            return Ok(None);
        };
        for (link, bytes) in new_schemas {
            let object = names::schema(&self.namespace, link.version, &link.digest);
            self.bucket.put_once(&object, bytes).await?;
        }
        self.bucket.put_once(&names::generation(&self.namespace, generation.id), bytes).await?;
        Ok(Some(generation))
    }

    /// Loads a generation. Without a digest, only its own checksum vouches for it.
    pub async fn load(
        &self,
        id: GenerationId,
        digest: Option<Digest>,
    ) -> Result<Generation, StoreError> {
        self.load_after(None, id, digest).await
    }

    /// As [`Self::load`], but if `known` is on the generation's chain, only what follows is read.
    pub async fn load_after(
        &self,
        known: Option<&Generation>,
        id: GenerationId,
        digest: Option<Digest>,
    ) -> Result<Generation, StoreError> {
        Ok(self.load_with_changes(known, id, digest).await?.0)
    }

    /// As [`Self::load_after`], with what the generation changed.
    pub async fn load_with_changes(
        &self,
        known: Option<&Generation>,
        id: GenerationId,
        digest: Option<Digest>,
    ) -> Result<(Generation, Vec<Change>), StoreError> {
        let entry = self.entry(id).await?;
        if digest.is_some_and(|digest| digest != entry.link.digest) {
            return Err(self.damaged(id, "its bytes do not match its digest"));
        }
        let mut entries = self.unread_entries(&entry.chain, known).await?;
        let changes = entry.changes.clone();
        entries.push(entry);
        Ok((self.resolve(entries, known).await?, changes))
    }

    /// Loads the generation at the end of a chain. If `known` is on the way there, only what
    /// follows it is read.
    pub(crate) async fn load_chain(
        &self,
        chain: &[Link],
        known: Option<&Generation>,
    ) -> Result<Generation, StoreError> {
        self.resolve(self.unread_entries(chain, known).await?, known).await
    }

    /// The ID of every generation in the bucket, committed or not, in order. It lists.
    pub async fn list(&self) -> Result<Vec<GenerationId>, StoreError> {
        let objects = self.bucket.list(&names::generations(&self.namespace)).await?;
        let mut ids: Vec<_> = objects.iter().filter_map(names::parse_generation).collect();
        ids.sort();
        Ok(ids)
    }

    /// What a generation changed, if it was ever written.
    pub async fn changes(&self, id: GenerationId) -> Result<Option<Vec<Change>>, StoreError> {
        match self.entry(id).await {
            Err(StoreError::Missing { .. }) => Ok(None),
            entry => Ok(Some(entry?.changes)),
        }
    }

    pub(crate) async fn entry(&self, id: GenerationId) -> Result<Entry, StoreError> {
        let object = names::generation(&self.namespace, id);
        let missing = || StoreError::Missing { object: object.to_string() };
        let bytes = self.bucket.get_revision(&object).await?.ok_or_else(missing)?.bytes;
        Entry::decode(id, bytes).map_err(|error| self.damaged(id, error))
    }

    async fn unread_entries(
        &self,
        chain: &[Link],
        known: Option<&Generation>,
    ) -> Result<Vec<Entry>, StoreError> {
        let unread = known.and_then(|known| chain.strip_prefix(known.chain.as_slice()));
        try_join_all(unread.unwrap_or(chain).iter().map(|link| async move {
            let object = names::generation(&self.namespace, link.id);
            let bytes = self.bucket.get_verified(&object, link.size, &link.digest).await?;
            Entry::decode(link.id, bytes).map_err(|error| self.damaged(link.id, error))
        }))
        .await
    }

    /// Plays entries forward from the checkpoint that is first among them, or else from `known`.
    async fn resolve(
        &self,
        entries: Vec<Entry>,
        known: Option<&Generation>,
    ) -> Result<Generation, StoreError> {
        let mut state = known.map(|known| known.state.clone()).unwrap_or_default();
        let mut chain = known.map(|known| known.chain.clone()).unwrap_or_default();
        let (mut id, mut created_ms) =
            known.map(|known| (known.id, known.created_ms)).unwrap_or_default();
        for entry in entries {
            (id, created_ms) = (entry.link.id, entry.created_ms);
            if let Some(checkpoint) = entry.checkpoint {
                (state, chain) = (checkpoint, Vec::new());
            } else if entry.chain == chain && !chain.is_empty() {
                for change in &entry.changes {
                    state.apply(change, id).map_err(|refusal| self.damaged(id, refusal))?;
                }
            } else {
                return Err(self.damaged(id, "it does not follow from its chain"));
            }
            chain.push(entry.link);
        }
        let (schema, stored_since) = match known {
            Some(known) if known.state.schema == state.schema => {
                (known.schema.clone(), known.stored_since.clone())
            }
            _ => self.schema(state.schema).await?,
        };
        Ok(Generation { id, created_ms, schema, stored_since, state, chain })
    }

    pub(crate) async fn schema(
        &self,
        link: SchemaLink,
    ) -> Result<(Arc<Schema>, StoredSince), StoreError> {
        let object = names::schema(&self.namespace, link.version, &link.digest);
        let bytes = self.bucket.get_verified(&object, link.size, &link.digest).await?;
        encoding::read_schema(bytes).map_err(|error| StoreError::damaged(object, error))
    }

    pub(crate) fn damaged(&self, id: GenerationId, cause: impl std::fmt::Display) -> StoreError {
        StoreError::damaged(names::generation(&self.namespace, id), cause)
    }
}

impl Entry {
    fn decode(id: GenerationId, bytes: Bytes) -> Result<Self, Malformed> {
        let link = Link::to(id, &bytes);
        let generation: proto::Generation = encoding::read_checked(bytes)?;
        if encoding::read_id(generation.id)? != id {
            return Err(Malformed("name: it holds another generation"));
        }
        Ok(Self {
            link,
            parent: encoding::read_id(generation.parent).ok(),
            created_ms: generation.created_ms,
            changes: read_all(generation.changes)?,
            checkpoint: generation.checkpoint.map(State::try_from).transpose()?,
            chain: read_all(generation.chain)?,
        })
    }
}
