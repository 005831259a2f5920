//! `latest`, the hint that readers start from, and the only object that is ever overwritten.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use ysearch_model::{Digest, GenerationId, Malformed, NamespaceName};
use ysearch_proto::storage as proto;
use ysearch_store::{Revision, StoreError, names};

use crate::{Catalog, Generation, Link, State, encoding};

/// Up to this size `latest` carries the state and the schema, and a reader needs no chain.
const MAX_CARRIED_BYTES: usize = 128 << 10;
/// Each failure means that somebody else wrote in between, and only deposed holders do.
const MAX_ATTEMPTS: usize = 4;

struct Latest {
    id: GenerationId,
    chain: Vec<Link>,
    message: proto::Latest,
}

/// Keeps `latest` from going down, as far as one writer can tell.
#[derive(Debug)]
pub struct LatestWriter {
    catalog: Catalog,
    seen: Option<Revision>,
    named: Option<GenerationId>,
}

impl Catalog {
    /// What `latest` names, or `known` itself if that is no older. It is none only where there
    /// is neither.
    pub async fn latest(
        &self,
        known: Option<&Arc<Generation>>,
    ) -> Result<Option<Arc<Generation>>, StoreError> {
        let object = names::latest(&self.namespace);
        let Some(revision) = self.bucket.get_revision(&object).await? else {
            return known.map_or(Ok(None), |_| Err(StoreError::Missing { object: object.into() }));
        };
        let damaged = |error| StoreError::damaged(&object, error);
        let latest = Latest::decode(&self.namespace, revision.bytes).map_err(damaged)?;
        if known.is_some_and(|known| known.id >= latest.id) {
            return Ok(known.cloned());
        }
        let known = known.map(Arc::as_ref);
        let generation = match latest.message.state {
            Some(_) => latest.into_generation(known).map_err(damaged)?,
            None => self.load_chain(&latest.chain, known).await?,
        };
        Ok(Some(Arc::new(generation)))
    }
}

impl Generation {
    /// In the form of `latest`, with its state and schema whatever their size.
    pub fn carried(&self, namespace: &NamespaceName) -> Bytes {
        self.as_latest(namespace, usize::MAX)
    }

    pub fn from_carried(namespace: &NamespaceName, bytes: Bytes) -> Result<Self, Malformed> {
        Latest::decode(namespace, bytes)?.into_generation(None)
    }

    fn as_latest(&self, namespace: &NamespaceName, most_bytes: usize) -> Bytes {
        // A segment takes more than this, so a state with too many need not be encoded to know.
        const MIN_SEGMENT_BYTES: usize = 64;
        let mut latest = proto::Latest {
            namespace: namespace.to_string(),
            chain: self.chain.iter().map(Into::into).collect(),
            created_ms: self.created_ms,
            ..Default::default()
        };
        if self.state.segments.len() * MIN_SEGMENT_BYTES < most_bytes {
            let state = proto::State::from(&self.state);
            let schema = encoding::schema(&self.schema, &self.stored_since);
            if state.encoded_len() + schema.len() <= most_bytes {
                (latest.state, latest.schema) = (Some(state), schema);
            }
        }
        encoding::checked(&latest)
    }
}

impl Latest {
    fn decode(namespace: &NamespaceName, bytes: Bytes) -> Result<Self, Malformed> {
        let mut message: proto::Latest = encoding::read_checked(bytes)?;
        if message.namespace != namespace.as_str() {
            return Err(Malformed("name: it belongs to another namespace"));
        }
        let chain: Vec<Link> = encoding::read_all(std::mem::take(&mut message.chain))?;
        Ok(Self { id: chain.last().ok_or(Malformed("chain"))?.id, chain, message })
    }

    fn into_generation(self, known: Option<&Generation>) -> Result<Generation, Malformed> {
        let Self { id, chain, message } = self;
        let state = State::try_from(message.state.unwrap_or_default())?;
        let (schema, stored_since) = match known {
            Some(known) if known.state.schema == state.schema => {
                (known.schema.clone(), known.stored_since.clone())
            }
            _ if Digest::of(&message.schema) != state.schema.digest => {
                return Err(Malformed("schema"));
            }
            _ => encoding::read_schema(message.schema)?,
        };
        Ok(Generation { id, created_ms: message.created_ms, schema, stored_since, state, chain })
    }
}

impl LatestWriter {
    /// Reads `latest`. One that is missing or damaged names nothing, and will be replaced.
    pub async fn open(catalog: Catalog) -> Result<Self, StoreError> {
        let mut writer = Self { catalog, seen: None, named: None };
        writer.read_again().await?;
        Ok(writer)
    }

    pub async fn read_again(&mut self) -> Result<(), StoreError> {
        let Catalog { bucket, namespace } = &self.catalog;
        self.seen = bucket.get_revision(&names::latest(namespace)).await?;
        let latest = self.seen.as_ref().map(|seen| Latest::decode(namespace, seen.bytes.clone()));
        self.named = latest.and_then(Result::ok).map(|latest| latest.id);
        Ok(())
    }

    /// What `latest` named when it was last read or written.
    pub fn named(&self) -> Option<GenerationId> {
        self.named
    }

    /// Names a committed generation, unless `latest` names that one or a later one already.
    pub async fn raise(&mut self, generation: &Generation) -> Result<(), StoreError> {
        let object = names::latest(&self.catalog.namespace);
        for _ in 0..MAX_ATTEMPTS {
            if self.named >= Some(generation.id) {
                return Ok(());
            }
            let bytes = generation.as_latest(&self.catalog.namespace, MAX_CARRIED_BYTES);
            match self.catalog.bucket.replace(&object, self.seen.as_ref(), bytes).await? {
                Some(written) => {
                    (self.seen, self.named) = (Some(written), Some(generation.id));
                    return Ok(());
                }
                None => self.read_again().await?,
            }
        }
        let cause = "others keep overwriting it".to_owned();
        Err(StoreError::Unavailable { object: object.into(), cause })
    }
}
