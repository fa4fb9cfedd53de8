//! Where chunks are kept: a folder, or an S3 bucket.

use std::{
    env,
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use allot_common::{
    failure::{Failure, FailureKind},
    files::Hash,
    net::{files::create_private_dir, tls::provider},
    refuse,
};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use nix::sys::statvfs::statvfs;
use object_store::{
    ObjectStore, ObjectStoreExt, RetryConfig, aws::AmazonS3Builder, local::LocalFileSystem, path::Path as Key,
    prefix::PrefixStore,
};
use tokio_rustls::rustls::crypto::CryptoProvider;

/// Files leave this much of their disk, or an eighth of a small one, to the store that may share it.
const SPARED_BYTES: u64 = 256 << 20;
/// Each names a source of credentials. Without any, the library would ask a cloud's metadata service unbidden.
const CREDENTIALS: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_METADATA_ENDPOINT",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];

pub(crate) struct Objects {
    store: Arc<dyn ObjectStore>,
    folder: Option<PathBuf>,
    name: String,
}

/// A folder's name for a cluster's certificate or an account's name, which may hold anything.
pub(crate) fn digest(text: &str) -> String {
    Hash::of(text.as_bytes()).to_string()[..32].into()
}

/// The folder of an account's chunks. Clusters that share a bucket so never delete each other's.
pub(crate) fn shelf(cluster: &str, account: &str) -> String {
    format!("{cluster}/{}", digest(account))
}

fn key(shelf: &str, hash: Hash) -> Key {
    format!("{shelf}/{hash}").into()
}

impl Objects {
    pub(crate) fn is_bucket(&self) -> bool {
        self.folder.is_none()
    }

    /// Opens what the config's `files` names. Nothing is asked of a bucket yet.
    pub(crate) fn open(files: Option<&str>, state: &Path) -> Result<Self, Failure> {
        let unusable = |error: &dyn Display| Failure::bad_input(format!("the config's `files`: {error}"));
        let Some(place) = files.and_then(|url| url.strip_prefix("s3://")) else {
            let folder = files.map_or_else(|| state.join("files"), PathBuf::from);
            create_private_dir(&folder)?;
            let store = LocalFileSystem::new_with_prefix(&folder).map_err(|error| unusable(&error))?.with_fsync(true);
            return Ok(Self { store: Arc::new(store), name: folder.display().to_string(), folder: Some(folder) });
        };
        if CREDENTIALS.iter().all(|name| env::var_os(name).is_none()) {
            refuse!(
                "the config's `files` needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
                 or AWS_METADATA_ENDPOINT for the machine's role"
            );
        }
        CryptoProvider::clone(&provider()).install_default().ok();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        // Workers try again by themselves, and clients would rather know.
        let retry = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(30), ..RetryConfig::default() };
        let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry).build();
        let store = PrefixStore::new(bucket.map_err(|error| unusable(&error))?, prefix);
        Ok(Self { store: Arc::new(store), folder: None, name: format!("s3://{place}") })
    }

    fn failure(&self, error: impl Display) -> Failure {
        Failure::new(FailureKind::Unavailable, format!("the master cannot use its files in {}: {error}", self.name))
    }

    /// A chunk's size, if it is there.
    pub(crate) async fn size(&self, shelf: &str, hash: Hash) -> Result<Option<u64>, Failure> {
        match self.store.head(&key(shelf, hash)).await {
            Ok(found) => Ok(Some(found.size)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failure(error)),
        }
    }

    pub(crate) async fn get(&self, shelf: &str, hash: Hash) -> Result<Bytes, Failure> {
        async { self.store.get(&key(shelf, hash)).await?.bytes().await }.await.map_err(|error| match error {
            object_store::Error::NotFound { .. } => self.lacks(hash),
            error => self.failure(error),
        })
    }

    pub(crate) fn lacks(&self, hash: Hash) -> Failure {
        Failure::new(FailureKind::NotFound, format!("the master's files in {} have no chunk {hash}", self.name))
    }

    pub(crate) fn check_room(&self, bytes: usize) -> Result<(), Failure> {
        if let Some(disk) = self.folder.as_deref().map(statvfs).transpose().map_err(|error| self.failure(error))? {
            let [free, all] = [disk.blocks_available(), disk.blocks()].map(|blocks| blocks * disk.fragment_size());
            if all > 0 && free < SPARED_BYTES.min(all / 8) + bytes as u64 {
                return Err(self.failure("the disk is full; make room, as with `allot forget`"));
            }
        }
        Ok(())
    }

    /// Returns once the chunk is durable.
    pub(crate) async fn put(&self, shelf: &str, hash: Hash, bytes: Bytes) -> Result<(), Failure> {
        self.store.put(&key(shelf, hash), bytes.into()).await.map(drop).map_err(|error| self.failure(error))
    }

    /// Each chunk of a cluster, with its shelf.
    pub(crate) fn list(&self, cluster: &str) -> impl Stream<Item = Result<(String, Hash), Failure>> {
        let listed = self.store.list(Some(&cluster.into())).map_err(|error| self.failure(error));
        listed.try_filter_map(|found| {
            let parts = found.location.as_ref().rsplit_once('/');
            std::future::ready(Ok(parts.and_then(|(shelf, hash)| Some((shelf.into(), hash.parse().ok()?)))))
        })
    }

    pub(crate) async fn delete(&self, chunks: &[(String, Hash)]) -> Result<(), Failure> {
        let keys = Vec::from_iter(chunks.iter().map(|(shelf, hash)| Ok(key(shelf, *hash))));
        let deleted = self.store.delete_stream(stream::iter(keys).boxed());
        deleted.try_for_each(|_| std::future::ready(Ok(()))).await.map_err(|error| self.failure(error))
    }

    /// Removes the halves of chunks that a master was writing when it died. The library lists none of them. It blocks.
    pub(crate) fn remove_unfinished(&self, cluster: &str, older_than: Duration) {
        let within = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let shelves = self.folder.iter().flat_map(|folder| within(folder.join(cluster)));
        for file in shelves.flat_map(|shelf| within(shelf.path())) {
            let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
            if file.file_name().to_string_lossy().contains('#') && age() > Some(older_than) {
                fs::remove_file(file.path()).ok();
            }
        }
    }
}
