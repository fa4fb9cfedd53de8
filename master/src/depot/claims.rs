//! How a job comes to refer to content: all of it is found on its account's shelf, and then the references are stored.

use std::{
    collections::{HashMap, hash_map},
    sync::Arc,
};

use allot_common::{
    failure::Failure,
    files::{CHUNK_BYTES, Content, Entry, Hash, read_listing},
    ids::{AttemptId, JobId},
    limits::MAX_LISTING_BYTES,
    refuse,
    spec::{DEFAULT_ACCOUNT, GroupSpec, JobSpec},
    text::excerpt,
};
use tokio::sync::OwnedRwLockReadGuard;

use super::state::{Depot, apart};
use crate::store::write::Write;

/// Chunks that are there, and stay for as long as this lives.
pub(crate) struct Claim {
    depot: Arc<Depot>,
    shelf: String,
    sizes: HashMap<Hash, u64>,
    _no_deleting: OwnedRwLockReadGuard<()>,
}

impl Claim {
    pub(crate) fn chunks(&self) -> Vec<Hash> {
        self.sizes.keys().copied().collect()
    }

    /// Ends it, once the references are committed.
    pub(crate) fn settle(self) {
        self.depot.pins.lock().remove(&self.shelf, &self.chunks());
    }

    async fn add_chunks(&mut self, mut hashes: Vec<Hash>) -> Result<(), Failure> {
        hashes.retain(|hash| !self.sizes.contains_key(hash));
        hashes.sort_unstable();
        hashes.dedup();
        let sizes = self.depot.sizes(&self.shelf, hashes.clone()).await?;
        for (hash, size) in hashes.into_iter().zip(sizes) {
            self.sizes.insert(hash, size.ok_or_else(|| self.depot.setup.objects.lacks(hash).at("upload it again"))?);
        }
        Ok(())
    }

    fn bytes(&self, chunks: &[Hash]) -> u64 {
        chunks.iter().map(|hash| self.sizes[hash]).sum()
    }

    /// Names the chunk that would be the one cut short: all but the last are full as a rule.
    fn suspect(&self, chunks: &[Hash]) -> String {
        let short = chunks.iter().find(|hash| self.sizes[*hash] < CHUNK_BYTES as u64);
        short.map(|hash| format!("; chunk {hash} may be damaged at the master")).unwrap_or_default()
    }

    async fn add(&mut self, content: &Content) -> Result<(), Failure> {
        self.add_chunks(content.chunks.clone()).await?;
        match self.bytes(&content.chunks) {
            bytes if bytes == content.size => Ok(()),
            bytes => {
                let (size, suspect) = (content.size, self.suspect(&content.chunks));
                refuse!("some content has a size of {size}, but its chunks hold {bytes} bytes{suspect}")
            }
        }
    }

    /// Adds a listing and its files. Gives a chunk of the largest, if that is large.
    async fn add_listing(&mut self, listing: &Content) -> Result<Option<Hash>, Failure> {
        self.add(listing).await?;
        let entries = self.depot.entries(&self.shelf, listing).await?;
        self.add_chunks(entries.iter().flat_map(|entry| &entry.chunks).copied().collect()).await?;
        for Entry { path, size, chunks, offset, .. } in &entries {
            if offset.saturating_add(*size) > self.bytes(chunks) || *offset > self.bytes(&chunks[..chunks.len().min(1)])
            {
                refuse!("the chunks of `{}` hold too few bytes{}", excerpt(path), self.suspect(chunks));
            }
        }
        let largest = entries.iter().filter(|entry| entry.size >= CHUNK_BYTES as u64).max_by_key(|entry| entry.size);
        Ok(largest.map(|entry| entry.chunks[entry.chunks.len() / 2]))
    }

    pub(crate) async fn commit(self, job: JobId, also: Option<Write>) -> Result<(), Failure> {
        let ring = &self.depot.ring;
        ring.write(Write::Refer(job, self.chunks()));
        also.into_iter().for_each(|write| ring.write(write));
        ring.committed().await.map(|()| self.settle())
    }
}

impl Depot {
    async fn claim(self: &Arc<Self>, account: &str) -> Claim {
        let _no_deleting = self.deleting.clone().read_owned().await;
        Claim { depot: self.clone(), shelf: self.shelf(account), sizes: HashMap::new(), _no_deleting }
    }

    pub(super) async fn entries(&self, shelf: &str, listing: &Content) -> Result<Vec<Entry>, Failure> {
        if listing.size > MAX_LISTING_BYTES {
            refuse!("the files' names and hashes are past the limit of 256 MiB; put some in an archive");
        }
        let mut bytes = Vec::with_capacity(listing.size as usize);
        for hash in &listing.chunks {
            bytes.extend_from_slice(&self.setup.objects.get(shelf, *hash).await?);
        }
        read_listing(&bytes)
    }

    /// Finds all that a new job sends, and notes in it where its tasks would find their bytes.
    pub(crate) async fn admit(self: &Arc<Self>, mut spec: JobSpec) -> Result<(JobSpec, Option<Claim>), Failure> {
        if spec.groups.iter().all(|group| group.launch.files.is_none()) {
            return Ok((spec, None));
        }
        let depot = self.clone();
        apart(async move {
            let mut claim = depot.claim(spec.account.as_deref().unwrap_or(DEFAULT_ACCOUNT)).await;
            let mut landmarks = HashMap::new();
            for group in spec.groups.iter_mut().filter(|group| group.launch.files.is_some()) {
                follow_taken(group);
                let Some(files) = &mut Arc::make_mut(&mut group.launch).files else { continue };
                if !files.send.is_empty() && files.sent == Default::default() {
                    refuse!("files cannot be read from here; upload them, and give their listings under `sent`");
                }
                for listing in files.sent.own.iter().chain(&files.sent.shared) {
                    if let hash_map::Entry::Vacant(new) = landmarks.entry(listing.clone()) {
                        new.insert(claim.add_listing(listing).await?);
                    }
                }
                files.landmark = files.sent.shared.as_ref().and_then(|listing| landmarks[listing]);
            }
            Ok((spec, Some(claim)))
        })
        .await
    }

    /// Makes a job refer to content that its account has uploaded.
    pub(crate) async fn attach(self: &Arc<Self>, job: JobId, contents: &[Content]) -> Result<(), Failure> {
        let (depot, contents) = (self.clone(), contents.to_vec());
        apart(async move {
            let mut claim = depot.claim(&depot.job(job).await?.account).await;
            for content in &contents {
                claim.add(content).await?;
            }
            claim.commit(job, None).await
        })
        .await
    }

    /// Stores what an attempt has left.
    pub(super) async fn keep(self: &Arc<Self>, id: AttemptId, rank: u32, listing: Content) -> Result<(), Failure> {
        let mut claim = self.claim(&self.job(id.job).await?.account).await;
        claim.add_listing(&listing).await?;
        claim.commit(id.job, Some(Write::Fetched(id, rank, listing))).await
    }
}

/// A worker caches what its tasks leave, so a task that takes files prefers where they were made. It waits for no node.
fn follow_taken(group: &mut GroupSpec) {
    if group.launch.files.as_ref().is_some_and(|files| files.take) && group.near.or(group.near_each).is_none() {
        (group.near, group.near_each) = (group.after.first().copied(), group.after_each.first().copied());
        group.locality_wait_ms = group.near_each.filter(|_| group.needs.nodes.is_none()).map(|_| 0);
    }
}
