//! What a sink keeps under `stateDir`. All of it is private to the user, and each format has a version.

pub mod carry;
pub mod dead_letters;
pub mod journal;
mod ranges;

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// A folder that only this process uses. Sinks that share a `stateDir` each get their own.
pub struct Slot {
    pub path: PathBuf,
    _lock: File,
}

impl Slot {
    /// The first of the owner's slots that no running process holds.
    pub fn claim(state_dir: &Path, owner: &str) -> io::Result<Self> {
        let mut number = 0;
        loop {
            number += 1;
            let path = state_dir.join("slots").join(format!("{}-{number}", owner.replace(['/', '\0'], "_")));
            create_folder(&path)?;
            let lock = private().open(path.join("lock"))?;
            match lock.try_lock() {
                Ok(()) => return Ok(Slot { path, _lock: lock }),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a file to append to it, and creates it if need be.
pub fn private() -> OpenOptions {
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).clone()
}

/// Makes a new name in the file's folder survive a power cut.
pub fn sync_name(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// After a crash the file holds either all of the old content or all of the new.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<File> {
    let draft = path.with_extension("draft");
    let mut file = private().open(&draft)?;
    file.set_len(0)?;
    file.write_all(content)?;
    file.sync_data()?;
    fs::rename(draft, path)?;
    sync_name(path)?;
    Ok(file)
}

/// What follows the first line, which names the format and its version. Empty if there is no such file.
fn read_versioned(path: &Path, first_line: &str) -> io::Result<Vec<u8>> {
    match fs::read(path) {
        Ok(content) => content.strip_prefix(first_line.as_bytes()).map(<[u8]>::to_vec).ok_or_else(|| {
            io::Error::other(format!(
                "{} does not start with {:?}; is it from a newer release?",
                path.display(),
                first_line.trim()
            ))
        }),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}
