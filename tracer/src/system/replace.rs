//! Writing a file as root in a folder where others may write too.
//!
//! The bytes go to a draft that is renamed over the file when it is whole, so a full disk or a
//! crash leaves the old file alone. The path is walked once, one part at a time, and a symbolic
//! link is followed only if root or the user made it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;
use rustix::process::geteuid;

use crate::system::user::Invoker;

const MAX_LINKS: usize = 40;
pub const DRAFT_PREFIX: &str = ".tracer-";

pub enum Opened {
    /// A device, a pipe or a file that is added to, which is written in place.
    Stream(File),
    Draft(File, Replacement),
}

pub struct Replacement {
    folder: OwnedFd,
    name: OsString,
    draft_name: String,
    /// Whether the draft has its name yet. Where the file system allows, it gets it last, so that
    /// even `kill -9` leaves nothing behind.
    linked: bool,
}

/// Who may read a new file.
#[derive(Clone, Copy, PartialEq)]
pub enum Readers {
    ByUmask,
    Owner,
}

/// What becomes of a file that is there already.
#[derive(Clone, Copy, PartialEq)]
pub enum Old {
    Replaced,
    AddedTo,
}

/// Opens `path` for writing: a draft for a file that is new or to be replaced, and otherwise the
/// stream itself. As root, it refuses another user's file in a folder that all can write to, or if
/// only the owner is to read it.
pub fn open(path: &Path, readers: Readers, old: Old) -> io::Result<Opened> {
    if let Some(stream) = own_descriptor(path)? {
        return Ok(Opened::Stream(stream));
    }
    let (folder, name, existing) = locate(path)?;
    // In a shared folder, a stranger may have put it there in order to read the report.
    let is_shared = fs::fstat(&folder)?.st_mode & 0o002 != 0;
    if geteuid().is_root() && existing.is_some_and(|stat| !is_trusted(stat.st_uid)) {
        if is_shared {
            return Err(io::Error::other(
                "it is another user's, in a folder that all can write to; choose another path",
            ));
        } else if readers == Readers::Owner {
            return Err(io::Error::other(
                "it is another user's file, so that user could read the \
                output; write to another path",
            ));
        }
    }
    let kind = existing.map(|stat| FileType::from_raw_mode(stat.st_mode));
    match kind {
        Some(FileType::Directory) => return Err(Errno::ISDIR.into()),
        Some(FileType::RegularFile) if old == Old::Replaced => {
            fs::accessat(&folder, &name, fs::Access::WRITE_OK, AtFlags::EACCESS)?
        }
        Some(_) => {
            let flags = OFlags::WRONLY | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
            let flags = if old == Old::AddedTo { flags | OFlags::APPEND } else { flags };
            let stream = File::from(fs::openat(&folder, &name, flags, Mode::empty())?);
            let identity = |stat: Stat| (stat.st_dev, stat.st_ino, stat.st_mode);
            if existing.map(identity) != Some(identity(fs::fstat(&stream)?)) {
                return Err(io::Error::other("it was replaced while it was being opened"));
            }
            return Ok(Opened::Stream(stream));
        }
        None => {}
    }
    let (draft, replacement) = Replacement::new(folder, name, readers)?;
    replacement.set_owner(&draft, existing)?;
    Ok(Opened::Draft(draft, replacement))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Invoker,
    Process,
}

/// Creates the folder and those above it, where they are missing.
pub fn create_folder(path: &Path, owner: Owner) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), |parent| create_folder(parent, owner))?;
    let (parent, name, _) = locate(path.components().as_path())?;
    fs::mkdirat(&parent, &name, Mode::from_raw_mode(0o777))?;
    if let Some((uid, gid)) = new_owner(&parent)?.filter(|_| owner == Owner::Invoker) {
        let _ = fs::chownat(&parent, &name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW);
    }
    Ok(())
}

/// Something new belongs to the user behind `sudo`, if that user could have made it.
fn new_owner(folder: &OwnedFd) -> io::Result<Option<(Uid, Gid)>> {
    let folder = fs::fstat(folder)?;
    let could_create = |user: &Invoker| {
        folder.st_uid == user.uid
            || folder.st_mode & 0o002 != 0
            || (folder.st_gid == user.gid && folder.st_mode & 0o020 != 0)
    };
    Ok(Invoker::behind_sudo()
        .filter(could_create)
        .map(|user| (Uid::from_raw(user.uid), Gid::from_raw(user.gid))))
}

/// `/dev/stderr` and `/dev/fd/63` are links that only the kernel can follow.
fn own_descriptor(path: &Path) -> io::Result<Option<File>> {
    let folders = ["/dev/fd", "/proc/self/fd"].map(|folder| Some(Path::new(folder)));
    Ok(if path == Path::new("/dev/stderr") {
        Some(io::stderr().as_fd().try_clone_to_owned()?.into())
    } else if folders.contains(&path.parent()) {
        Some(File::options().append(true).open(path)?)
    } else {
        None
    })
}

/// The folder and the name that `path` leads to, and what is there now.
fn locate(path: &Path) -> io::Result<(OwnedFd, OsString, Option<Stat>)> {
    let parts = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
    if path.as_os_str().as_bytes().ends_with(b"/") {
        return Err(Errno::ISDIR.into());
    }
    let mut remaining = parts(path);
    let mut folder = enter(CWD, ".".as_ref())?;
    let mut links = 0;
    while let Some(name) = remaining.pop() {
        let found = match fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) if remaining.is_empty() => return Ok((folder, name, None)),
            found => found?,
        };
        if FileType::from_raw_mode(found.st_mode) == FileType::Symlink {
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::LOOP.into());
            }
            let target = fs::readlinkat(&folder, &name, Vec::new())?;
            let after = fs::statat(&folder, &name, AtFlags::SYMLINK_NOFOLLOW)?;
            if geteuid().is_root() && !(is_trusted(found.st_uid) && after.st_ino == found.st_ino) {
                let link = name.display();
                return Err(io::Error::other(format!("{link} is another user's symbolic link")));
            }
            remaining.extend(parts(OsStr::from_bytes(target.as_bytes()).as_ref()));
        } else if remaining.is_empty() {
            return Ok((folder, name, Some(found)));
        } else {
            folder = enter(&folder, &name)?;
        }
    }
    Err(Errno::NOENT.into())
}

fn enter(folder: impl AsFd, name: &OsStr) -> io::Result<OwnedFd> {
    // Elsewhere, a folder on the way must be readable too.
    #[cfg(not(target_os = "linux"))]
    let look_only = OFlags::RDONLY;
    #[cfg(target_os = "linux")]
    let look_only = OFlags::PATH;
    let flags = look_only | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(folder, name, flags, Mode::empty())?)
}

fn is_trusted(uid: u32) -> bool {
    uid == 0 || Invoker::behind_sudo().is_some_and(|invoker| invoker.uid == uid)
}

impl Replacement {
    fn new(folder: OwnedFd, name: OsString, readers: Readers) -> io::Result<(File, Self)> {
        let unique = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), &name);
        let draft_name = format!("{DRAFT_PREFIX}{unique:016x}");
        let flags = OFlags::RDWR | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(match readers {
            Readers::ByUmask => 0o666,
            Readers::Owner => 0o600,
        });
        #[cfg(not(target_os = "linux"))]
        let nameless = None;
        #[cfg(target_os = "linux")]
        let nameless = fs::openat(&folder, ".", flags | OFlags::TMPFILE, mode).ok();
        let (draft, linked) = match nameless.filter(|_| Path::new("/proc/self/fd").exists()) {
            Some(draft) => (draft, false),
            None => (
                fs::openat(&folder, &draft_name, flags | OFlags::CREATE | OFlags::EXCL, mode)?,
                true,
            ),
        };
        Ok((draft.into(), Self { folder, name, draft_name, linked }))
    }

    /// A file keeps its owner and mode.
    fn set_owner(&self, draft: &File, existing: Option<Stat>) -> io::Result<()> {
        let kept = existing.map(|stat| (Uid::from_raw(stat.st_uid), Gid::from_raw(stat.st_gid)));
        // Some file systems have no owners or modes; the report matters more.
        if let Some((uid, gid)) = kept.or(new_owner(&self.folder)?) {
            let _ = fs::fchown(draft, Some(uid), Some(gid));
        }
        if let Some(stat) = existing {
            let _ = fs::fchmod(draft, Mode::from_raw_mode(stat.st_mode & 0o777));
        }
        Ok(())
    }

    /// Syncs the draft and renames it over the file, or copies it in if the file is a mount point.
    pub fn commit(mut self, draft: &File) -> io::Result<()> {
        // Some file systems report a full disk only now.
        draft.sync_data()?;
        if self.place(draft)? { Ok(()) } else { self.overwrite(draft) }
    }

    /// Gives the draft the file's name. False if the file can only be overwritten.
    pub fn place(&mut self, draft: &File) -> io::Result<bool> {
        if !self.linked {
            let path = format!("/proc/self/fd/{}", draft.as_raw_fd());
            fs::linkat(CWD, path, &self.folder, &self.draft_name, AtFlags::SYMLINK_FOLLOW)?;
            self.linked = true;
        }
        match fs::renameat(&self.folder, &self.draft_name, &self.folder, &self.name) {
            // A file that is mounted into a container cannot be replaced, only written.
            Err(Errno::BUSY) => Ok(false),
            result => Ok(result.inspect(|()| self.linked = false).map(|()| true)?),
        }
    }

    fn overwrite(&self, mut draft: &File) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::TRUNC | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let mut file = File::from(fs::openat(&self.folder, &self.name, flags, Mode::empty())?);
        io::Seek::rewind(&mut draft)?;
        io::copy(&mut draft, &mut file).map(drop)
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if self.linked {
            let _ = fs::unlinkat(&self.folder, &self.draft_name, AtFlags::empty());
        }
    }
}
