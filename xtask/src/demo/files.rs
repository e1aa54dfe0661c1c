//! The user's files: the one that is pulled, and where its copy goes.

use crate::arguments::WrongCall;
use anyhow::{Context, Result, bail, ensure};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use tempfile::NamedTempFile;

/// The absolute path of `file`, if it is a file that can be read.
pub fn readable(file: &Path) -> Result<PathBuf> {
    if file.as_os_str().as_encoded_bytes().starts_with(b"-") && !file.exists() {
        bail!(WrongCall(format!("{file:?} is neither an option nor a file; try --help")));
    }
    let check = || {
        let found = fs::metadata(file)?;
        ensure!(!found.is_dir(), "it is a directory");
        ensure!(found.is_file(), "it is not a regular file");
        File::open(file)?;
        Ok(fs::canonicalize(file)?)
    };
    check().with_context(|| format!("cannot read {file:?}"))
}

/// Where the pulled copy goes.
pub enum Out {
    /// Nowhere, since the original is there already.
    Original,
    /// Straight into a device or a pipe.
    Stream(PathBuf),
    /// Beside its final place, which changes only once the copy is whole and checked.
    Staged(NamedTempFile, PathBuf),
}

impl Out {
    pub fn prepare(out: &Path, file: &Path) -> Result<Self> {
        let prepare = || {
            let original = fs::metadata(file)?;
            let (place, permissions) = match fs::metadata(out) {
                Ok(old) if (old.dev(), old.ino()) == (original.dev(), original.ino()) => {
                    return Ok(Self::Original);
                }
                Ok(old) if old.is_dir() => bail!("it is a directory"),
                Ok(old) if !old.is_file() => return Ok(Self::Stream(path::absolute(out)?)),
                Ok(old) => {
                    File::options().write(true).open(out)?;
                    (fs::canonicalize(out)?, old.permissions())
                }
                Err(_) if out.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                    bail!("there is no such directory")
                }
                Err(_) => (path::absolute(out)?, original.permissions()),
            };
            let staged = tempfile::Builder::new()
                .prefix("muslin-demo-unfinished-")
                .permissions(Permissions::from_mode(permissions.mode() & 0o777 | 0o600))
                .tempfile_in(place.parent().context("it has no directory")?)?;
            Ok(Self::Staged(staged, place))
        };
        prepare().with_context(|| format!("cannot write {out:?}"))
    }

    pub fn open(&self) -> Result<Option<File>> {
        Ok(match self {
            Self::Original => None,
            Self::Stream(path) => {
                Some(File::create(path).with_context(|| format!("cannot write {path:?}"))?)
            }
            Self::Staged(staged, _) => Some(staged.reopen()?),
        })
    }

    /// Puts the copy in its place, and ends a sentence about it.
    pub fn keep(self) -> Result<String> {
        let place = match self {
            Self::Original => return Ok("; --out is the file itself, which is untouched".into()),
            Self::Stream(place) => place,
            Self::Staged(staged, place) => {
                staged.as_file().sync_all()?;
                staged.persist(&place).with_context(|| format!("cannot write {place:?}"))?;
                place
            }
        };
        Ok(format!(", and the copy went to {place:?}"))
    }
}
