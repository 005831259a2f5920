//! An open segment: its manifest, decoded. Everything else is read through the cache.

use std::{collections::BTreeMap, sync::Arc};

use prost::Message;
use ysearch_model::{
    Digest, DocumentId, FieldId, KeyEntry, KeyPage, Malformed, NamespaceName, SegmentId, Version,
};
use ysearch_proto::storage::{FieldSummary, SegmentManifest, SegmentSummary};
use ysearch_store::{
    Attempt, BlockCache, BlockFile, Blocks, Bucket, Path, StoreError, attempt_all, names,
};

use crate::{
    ArticleTerms, BuiltSegment,
    container::{BlockIndex, FAMILY_NAMES, FORMAT, Family, Files, salt},
    encoding::dictionary::Dictionary,
    family::{
        filters::ValueField,
        forward, hashterms,
        key_run::KeyRun,
        keys,
        stats_diff::{self, Removed},
        stored::Stored,
        terms::TextField,
        vectors::VectorField,
    },
};

#[derive(Debug)]
pub struct Segment {
    id: SegmentId,
    summary: SegmentSummary,
    /// Each with its size and digest, `segment.commit` first.
    objects: Vec<(Path, u64, Digest)>,
    text_fields: Vec<TextField>,
    value_fields: Vec<ValueField>,
    vector_fields: Vec<VectorField>,
    pub(crate) keys: BlockIndex,
    pub(crate) key_run: KeyRun,
    pub(crate) stored: Stored,
    pub(crate) forward: BlockIndex,
    pub(crate) hashterms: BlockIndex,
    stats_diff: Dictionary,
}

/// How much of a record to read. Each takes in the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Content {
    Key,
    /// The stored fields and the payload.
    Fields,
    Vectors,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub key: String,
    pub version: Version,
    /// The schema that the record was written under.
    pub schema_version: u32,
    /// A JSON object. Empty for a tombstone, and where it was not asked for.
    pub stored: String,
    pub payload: Option<Vec<u8>>,
}

/// One term of a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForwardTerm {
    pub field: FieldId,
    pub term: Vec<u8>,
    pub hash: u32,
    pub count: u32,
}

/// The part of a manifest that every format shares.
#[derive(Message)]
struct AnyManifest {
    #[prost(uint32, tag = "1")]
    format: u32,
}

impl Segment {
    pub async fn open(
        cache: &BlockCache,
        namespace: &NamespaceName,
        summary: &SegmentSummary,
    ) -> Result<Self, StoreError> {
        let unnamed = |error| StoreError::damaged(names::generations(namespace), error);
        let id = SegmentId::from_bytes(&summary.id).map_err(unnamed)?;
        let digest = Digest::from_bytes(&summary.commit_digest).map_err(unnamed)?;
        let object = names::segment_commit(namespace, id);
        let commit = cache.get_verified(&object, summary.commit_size, &digest).await?;
        if let Ok(AnyManifest { format }) = AnyManifest::decode(commit.clone())
            && format != FORMAT
        {
            let cause = format!("it has format {format}, and this release reads format {FORMAT}");
            return Err(StoreError::damaged(object, cause));
        }
        let manifest = SegmentManifest::decode(commit).map_err(|_| Malformed("manifest"));
        let decode = |manifest| Self::decode(namespace, id, summary.clone(), digest, manifest);
        manifest.and_then(decode).map_err(|error| StoreError::damaged(object, error))
    }

    /// One that was built with `files` for its scratch space, and is in no bucket.
    pub fn in_memory(
        namespace: &NamespaceName,
        BuiltSegment { summary, commit, .. }: BuiltSegment,
        mut files: BTreeMap<&'static str, Vec<u8>>,
    ) -> Result<Self, Malformed> {
        let mut manifest = SegmentManifest::decode(commit).map_err(|_| Malformed("manifest"))?;
        for file in manifest.files.iter_mut().filter(|file| file.inline.is_empty()) {
            file.inline = files.remove(&*file.family).unwrap_or_default().into();
        }
        let (id, digest) =
            (SegmentId::from_bytes(&summary.id)?, Digest::from_bytes(&summary.commit_digest)?);
        Self::decode(namespace, id, summary, digest, manifest)
    }

    fn decode(
        namespace: &NamespaceName,
        id: SegmentId,
        summary: SegmentSummary,
        digest: Digest,
        manifest: SegmentManifest,
    ) -> Result<Self, Malformed> {
        let commit = names::segment_commit(namespace, id);
        let mut objects = vec![(commit.clone(), summary.commit_size, digest)];
        for file in manifest.files.iter().filter(|file| file.inline.is_empty()) {
            let object = names::segment_file(namespace, id, &file.family);
            objects.push((object, file.size, Digest::from_bytes(&file.digest)?));
        }
        let files = Files(FAMILY_NAMES.map(|name| {
            let listed = manifest.files.iter().find(|file| file.family == name);
            let inline = listed.map(|file| file.inline.clone()).filter(|bytes| !bytes.is_empty());
            let own_object = || names::segment_file(namespace, id, name);
            let salt = salt(id, name);
            Arc::new(BlockFile {
                object: if inline.is_some() { commit.clone() } else { own_object() },
                size: listed.map_or(0, |file| file.size),
                // The manifest's digest covers every file.
                identity: u128::from_le_bytes(digest.0.as_chunks().0[0]) ^ u128::from(salt),
                salt,
                inline,
            })
        }));
        let SegmentSummary { documents, records, .. } = summary;
        let text_field = |index| TextField::open(index, &files, documents);
        let value_field = |index| ValueField::open(index, &files, documents);
        Ok(Self {
            text_fields: manifest
                .text_fields
                .into_iter()
                .map(text_field)
                .collect::<Result<_, _>>()?,
            value_fields: (manifest.value_fields.into_iter().map(value_field))
                .collect::<Result<_, _>>()?,
            vector_fields: (manifest.vector_fields.into_iter())
                .map(|index| VectorField::open(index, &files, documents))
                .collect::<Result<_, _>>()?,
            keys: files.index(Family::Meta, manifest.keys)?,
            key_run: KeyRun {
                pages: files.index(Family::Meta, manifest.key_run)?,
                filter: files.block(Family::Meta, manifest.key_filter)?,
                records,
            },
            stored: Stored {
                rows: files.index(Family::Stored, manifest.stored)?,
                dictionary: files.block(Family::Stored, manifest.stored_dictionary)?,
            },
            forward: files.index(Family::Forward, manifest.forward)?,
            hashterms: files.index(Family::Hashterms, manifest.hashterms)?,
            stats_diff: Dictionary(files.index(Family::StatsDiff, manifest.stats_diff)?),
            id,
            summary,
            objects,
        })
    }

    pub fn id(&self) -> SegmentId {
        self.id
    }

    pub fn summary(&self) -> &SegmentSummary {
        &self.summary
    }

    pub fn field_summary(&self, field: FieldId) -> Option<&FieldSummary> {
        find_field(&self.summary.fields, field, |summary| FieldId(summary.field))
    }

    /// Nothing if no document here has text in the field.
    pub fn text_field(&self, field: FieldId) -> Option<&TextField> {
        find_field(&self.text_fields, field, |text| text.id)
    }

    /// Nothing if no document here has a value in the field.
    pub fn value_field(&self, field: FieldId) -> Option<&ValueField> {
        find_field(&self.value_fields, field, |values| values.id)
    }

    pub fn vector_field(&self, field: FieldId) -> Option<&VectorField> {
        find_field(&self.vector_fields, field, |vectors| vectors.id)
    }

    /// Checks every object against its digest, and counts them.
    pub async fn verify(&self, bucket: &Bucket) -> Result<u64, StoreError> {
        for (object, size, digest) in &self.objects {
            bucket.verify(object, *size, digest).await?;
        }
        Ok(self.objects.len() as u64)
    }

    pub async fn key_run(&self, cache: &BlockCache) -> Result<Vec<KeyPage>, StoreError> {
        self.key_pages(cache, 0..usize::MAX).await
    }

    /// A stretch of the key run, which is empty past its end.
    pub async fn key_pages(
        &self,
        cache: &BlockCache,
        pages: std::ops::Range<usize>,
    ) -> Result<Vec<KeyPage>, StoreError> {
        cache.read(|blocks| self.key_run.stretch(blocks, pages.clone())).await
    }

    /// For a merge's output: its inputs' statistics less its own, by field and then by term.
    pub async fn statistics_diff(&self, cache: &BlockCache) -> Result<Vec<Removed>, StoreError> {
        cache.read(|blocks| stats_diff::read_all(&self.stats_diff, blocks)).await
    }

    pub async fn find_key(
        &self,
        cache: &BlockCache,
        id: DocumentId,
    ) -> Result<Option<KeyEntry>, StoreError> {
        Ok(cache.read(|blocks| self.find_keys(blocks, &[id])).await?.pop())
    }

    /// The entries of those IDs that have a record here.
    pub fn find_keys(&self, blocks: &mut Blocks<'_>, ids: &[DocumentId]) -> Attempt<Vec<KeyEntry>> {
        self.key_run.find(blocks, ids)
    }

    pub fn row(&self, blocks: &mut Blocks<'_>, ordinal: u32, content: Content) -> Attempt<Row> {
        let content = if ordinal < self.summary.documents { content } else { Content::Key };
        let key = keys::read(&self.keys, blocks, ordinal);
        let fields = (content >= Content::Fields).then(|| self.stored.read(blocks, ordinal));
        let vectors = (content >= Content::Vectors).then(|| self.vector_members(blocks, ordinal));
        let ((key, version, schema_version), (mut stored, payload)) =
            (key?, fields.transpose()?.unwrap_or_default());
        if let Some(members) = vectors.transpose()? {
            // The key is always there, so the object is not empty.
            stored.insert_str(stored.rfind('}').unwrap_or(stored.len()), &members);
        }
        Ok(Row { key, version, schema_version, stored, payload })
    }

    /// The stored vectors as members of a JSON object, each behind a comma.
    fn vector_members(&self, blocks: &mut Blocks<'_>, ordinal: u32) -> Attempt<String> {
        let stored =
            self.vector_fields.iter().filter_map(|field| Some((field, field.stored_as.as_ref()?)));
        let members = attempt_all(stored.map(|(field, name)| {
            let values = field.original(blocks, ordinal)?.map(|vector| vector.values());
            let member = values.map(|values| format!(",{}:{}", json(name), json(&values)));
            Ok(member.unwrap_or_default())
        }));
        Ok(members?.concat())
    }

    /// The schema must have matching on.
    pub fn article_terms(
        &self,
        blocks: &mut Blocks<'_>,
        ordinals: std::ops::Range<u32>,
    ) -> Attempt<ArticleTerms> {
        ArticleTerms::read(&self.forward, &self.hashterms, blocks, ordinals)
    }

    /// A document's terms, by field and then by term. The schema must have matching on.
    pub fn forward(&self, blocks: &mut Blocks<'_>, ordinal: u32) -> Attempt<Vec<ForwardTerm>> {
        let terms = forward::read(&self.forward, blocks, ordinal)?;
        attempt_all(terms.into_iter().map(|(reference, count)| {
            let mut number = reference;
            let field = self.text_fields.iter().find(|field| {
                number.checked_sub(field.terms.0.entries()).map(|rest| number = rest).is_none()
            });
            let field = self.forward.check(blocks, 0, field.ok_or(Malformed("term reference")))?;
            let hash = hashterms::read(&self.hashterms, blocks, reference);
            let term = field.terms.entry(blocks, number)?.key().to_vec();
            Ok(ForwardTerm { field: field.id, term, hash: hash?, count })
        }))
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("only a map can fail")
}

fn find_field<T>(sorted: &[T], field: FieldId, id: impl Fn(&T) -> FieldId) -> Option<&T> {
    sorted.binary_search_by_key(&field, id).ok().map(|at| &sorted[at])
}

/// Reads records of any segments in one round.
pub async fn fetch(
    cache: &BlockCache,
    records: &[(&Segment, u32)],
    content: Content,
) -> Result<Vec<Row>, StoreError> {
    let read = cache.read(|blocks| {
        attempt_all(records.iter().map(|(segment, at)| segment.row(blocks, *at, content)))
    });
    read.await
}
