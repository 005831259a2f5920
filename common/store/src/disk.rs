//! A process's own files, behind a trait so that a test can cut the power.

use std::{
    collections::BTreeMap,
    fmt::Debug,
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Read, Seek, SeekFrom, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use crate::Room;

/// One flat folder of files that only grow. Every call blocks, and every error names its file.
pub trait Disk: Debug + Send + Sync + 'static {
    fn list(&self) -> io::Result<Vec<String>>;

    /// The whole file, if it exists.
    fn read(&self, file: &str) -> io::Result<Option<Vec<u8>>>;

    /// Part of a file, which must reach that far.
    fn read_range(&self, file: &str, range: Range<u64>) -> io::Result<Vec<u8>>;

    /// Makes the file if need be. A loss of power may undo any of it.
    fn append(&self, file: &str, bytes: &[u8]) -> io::Result<()>;

    /// Returns once the file's name and all its bytes would survive a loss of power.
    fn append_synced(&self, file: &str, parts: &[&[u8]]) -> io::Result<()>;

    /// Succeeds if there is no such file. A loss of power may bring the file back.
    fn remove(&self, file: &str) -> io::Result<()>;

    /// None if it cannot tell.
    fn room(&self) -> Option<Room>;
}

#[derive(Debug)]
pub struct FolderDisk {
    folder: PathBuf,
}

impl FolderDisk {
    /// Makes the folder if need be, durably.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let folder = std::path::absolute(folder)?;
        let missing = folder.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        fs::create_dir_all(&folder).map_err(|error| named(&folder, error))?;
        for parent in folder.ancestors().skip(1).take(missing) {
            File::open(parent)?.sync_all().map_err(|error| named(parent, error))?;
        }
        Ok(Self { folder })
    }

    fn at<T>(&self, file: &str, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.folder.join(file);
        act(&path).map_err(|error| named(&path, error))
    }
}

fn named(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn open_to_append(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path)
}

fn if_found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Disk for FolderDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        self.at("", |folder| {
            let entries = fs::read_dir(folder)?;
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        })
    }

    fn read(&self, file: &str) -> io::Result<Option<Vec<u8>>> {
        self.at(file, |path| if_found(fs::read(path)))
    }

    fn read_range(&self, file: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
        self.at(file, |path| {
            let (mut file, mut bytes) = (File::open(path)?, vec![0; range.clone().count()]);
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut bytes).map(|()| bytes)
        })
    }

    fn append(&self, file: &str, bytes: &[u8]) -> io::Result<()> {
        self.at(file, |path| open_to_append(path)?.write_all(bytes))
    }

    fn append_synced(&self, file: &str, parts: &[&[u8]]) -> io::Result<()> {
        self.at(file, |path| {
            let mut file = open_to_append(path)?;
            let is_new = file.metadata()?.len() == 0;
            parts.iter().try_for_each(|part| file.write_all(part))?;
            file.sync_data()?;
            if is_new { File::open(&self.folder)?.sync_all() } else { Ok(()) }
        })
    }

    fn remove(&self, file: &str) -> io::Result<()> {
        self.at(file, |path| if_found(fs::remove_file(path)).map(drop))
    }

    fn room(&self) -> Option<Room> {
        Room::of(&self.folder)
    }
}

/// A disk for tests and simulations, which knows what was synced.
#[derive(Debug, Default)]
pub struct MemoryDisk {
    files: Mutex<BTreeMap<String, MemoryFile>>,
    capacity_bytes: Mutex<Option<usize>>,
    room: Mutex<Option<Room>>,
}

#[derive(Clone, Debug, Default)]
struct MemoryFile {
    bytes: Vec<u8>,
    synced_bytes: usize,
}

impl MemoryDisk {
    /// What a process would find after this one was killed.
    pub fn after_kill(&self) -> Self {
        Self { files: Mutex::new(self.files.lock().clone()), ..Self::default() }
    }

    /// What a process would find after a loss of power.
    pub fn after_power_loss(&self) -> Self {
        let disk = self.after_kill();
        disk.files.lock().retain(|_, file| {
            file.bytes.truncate(file.synced_bytes);
            file.synced_bytes > 0
        });
        disk
    }

    /// What it says of its room, which is apart from what it takes.
    pub fn set_room(&self, room: Option<Room>) {
        *self.room.lock() = room;
    }

    /// An append that does not fit writes what does, and fails.
    pub fn set_capacity(&self, bytes: Option<usize>) {
        *self.capacity_bytes.lock() = bytes;
    }
}

impl Disk for MemoryDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.files.lock().keys().cloned().collect())
    }

    fn read(&self, file: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(self.files.lock().get(file).map(|file| file.bytes.clone()))
    }

    fn read_range(&self, file: &str, range: Range<u64>) -> io::Result<Vec<u8>> {
        let (files, range) = (self.files.lock(), range.start as usize..range.end as usize);
        let bytes = files.get(file).and_then(|file| file.bytes.get(range));
        Ok(bytes.ok_or_else(|| named(file.as_ref(), ErrorKind::UnexpectedEof.into()))?.to_vec())
    }

    fn append(&self, file: &str, bytes: &[u8]) -> io::Result<()> {
        let mut files = self.files.lock();
        let used: usize = files.values().map(|file| file.bytes.len()).sum();
        let room = self.capacity_bytes.lock().unwrap_or(usize::MAX).saturating_sub(used);
        files.entry(file.to_owned()).or_default().bytes.extend(&bytes[..bytes.len().min(room)]);
        let fits = bytes.len() <= room;
        fits.ok_or_else(|| named(file.as_ref(), ErrorKind::StorageFull.into()))
    }

    fn append_synced(&self, file: &str, parts: &[&[u8]]) -> io::Result<()> {
        self.append(file, &parts.concat())?;
        if let Some(file) = self.files.lock().get_mut(file) {
            file.synced_bytes = file.bytes.len();
        }
        Ok(())
    }

    fn remove(&self, file: &str) -> io::Result<()> {
        self.files.lock().remove(file);
        Ok(())
    }

    fn room(&self) -> Option<Room> {
        *self.room.lock()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_disks_keep_and_forget_files_alike() {
        let folder = tempfile::tempdir().unwrap();
        let real = FolderDisk::open(&folder.path().join("made/here")).unwrap();
        for disk in [&real as &dyn Disk, &MemoryDisk::default()] {
            disk.append_synced("a", &[b"1", b"2"]).unwrap();
            disk.append("a", b"3").unwrap();
            assert_eq!(disk.read("a").unwrap().unwrap(), b"123");
            assert_eq!(disk.read_range("a", 1..3).unwrap(), b"23");
            assert!(disk.read_range("a", 1..4).is_err());
            assert_eq!(disk.list().unwrap(), ["a"]);
            disk.remove("a").unwrap();
            disk.remove("a").unwrap();
            assert_eq!(disk.read("a").unwrap(), None);
        }
    }

    #[test]
    fn a_loss_of_power_keeps_only_what_was_synced() {
        let disk = MemoryDisk::default();
        disk.append_synced("a", &[b"kept"]).unwrap();
        disk.append("a", b" lost").unwrap();
        disk.append("b", b"lost").unwrap();
        let after = disk.after_power_loss();
        assert_eq!(after.list().unwrap(), ["a"]);
        assert_eq!(after.read("a").unwrap().unwrap(), b"kept");
    }
}
