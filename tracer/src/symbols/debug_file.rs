//! Where a file's debug information went. The places are gdb's, and a file that is found must prove
//! that it belongs.
//!
//! The target chooses these paths, so they count from its root. Of tracer's own files they can
//! reach only those in the debug folder.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use gimli::{EndianSlice, LittleEndian, Reader};
use object::Object;

use super::elf::{self, Content, Elf};
use super::root::Root;

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// Without a build id, a debug file has to be read whole to be believed.
const MAX_CHECKSUM_BYTES: u64 = 1 << 30;
const MAX_MINI_DEBUG_BYTES: u64 = 256 << 20;

pub struct DebugFile {
    pub content: Content,
    /// With symbolic links resolved, as the paths that it holds count from there.
    pub path: PathBuf,
}

/// Opens those of the `paths` that exist under the target's `root`, or in tracer's own debug
/// folder.
pub fn open_each(
    paths: impl IntoIterator<Item = PathBuf>,
    root: Option<&Root>,
) -> impl Iterator<Item = DebugFile> {
    let open = |(root, path): (Root, PathBuf)| {
        let file = root.open(&path)?;
        let path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
        Some(DebugFile { content: Content::of_file(file)?, path })
    };
    // The kernel gives the paths of a `chroot` as they are from outside, and a file from inside.
    let jail = root.and_then(Root::location).filter(|location| location != Path::new("/"));
    let places = paths.into_iter().flat_map(move |path| {
        let in_jail = jail.as_ref().and_then(|jail| Some(path.strip_prefix(jail).ok()?.into()));
        let own = in_debug_folder(&path).and_then(|path| Some((Root::own()?, path)));
        [root.cloned().zip(in_jail), root.cloned().zip(Some(path)), own]
    });
    places.flatten().filter_map(open)
}

/// The path without any `..`, if it then is in the debug folder.
fn in_debug_folder(path: &Path) -> Option<PathBuf> {
    let mut direct = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            direct.pop();
        } else {
            direct.push(part);
        }
    }
    direct.starts_with(DEBUG_FOLDER).then_some(direct)
}

/// Finds the debug file of `elf`, which is at `path`, by its build id or else by its debug link.
pub fn separate(elf: &Elf<'_>, path: &Path, root: Option<&Root>) -> Option<DebugFile> {
    let id = build_id(elf);
    let link = elf.gnu_debuglink().ok().flatten().filter(|(name, _)| !name.contains(&b'/'));
    let mut candidates = Vec::from_iter(id.as_deref().and_then(path_of_build_id));
    if let (Some((name, _)), Some(folder)) = (link, path.parent()) {
        // A package may know as /lib what the kernel knows as /usr/lib.
        let relative = ["/", "/usr"].into_iter().filter_map(|top| folder.strip_prefix(top).ok());
        let mirrored = relative.map(|folder| Path::new(DEBUG_FOLDER).join(folder));
        let folders = [folder.into(), folder.join(".debug")].into_iter().chain(mirrored);
        candidates.extend(folders.map(|folder| folder.join(OsStr::from_bytes(name))));
    }
    candidates.retain(|candidate| candidate != path);
    open_each(candidates, root).find(|DebugFile { content, .. }| {
        match (&id, content.with_elf(|other| Some(build_id(other)))) {
            (_, None) => false,
            (Some(id), Some(Some(other_id))) => *id == other_id,
            _ => link.is_some_and(|(_, expected)| {
                content.size() <= MAX_CHECKSUM_BYTES
                    && checksum(content).is_ok_and(|found| found == expected)
            }),
        }
    })
}

/// Finds the file to which dwz has moved what `elf`, which is at `path`, shares with others.
pub fn supplementary(elf: &Elf<'_>, path: &Path, root: Option<&Root>) -> Option<DebugFile> {
    let gnu_link = elf.gnu_debugaltlink().ok().flatten();
    let (name, id) =
        gnu_link.map(|(name, id)| (name.into(), id.into())).or_else(|| debug_sup(elf))?;
    let named = path.parent()?.join(OsStr::from_bytes(&name));
    let id_of = |other: &Elf<'_>| build_id(other).or_else(|| Some(debug_sup(other)?.1));
    open_each([named].into_iter().chain(path_of_build_id(&id)), root)
        .find(|file| file.content.with_elf(id_of).is_some_and(|other_id| other_id == id))
}

/// DWARF 5's form of the link: a path, and a checksum that both files have.
fn debug_sup(elf: &Elf<'_>) -> Option<(Vec<u8>, Vec<u8>)> {
    const VERSION_AND_FLAG_BYTES: usize = 3;
    let (_, bytes) = elf::section(elf, ".debug_sup")?;
    let mut rest = EndianSlice::new(bytes.get(VERSION_AND_FLAG_BYTES..)?, LittleEndian);
    let name = rest.read_null_terminated_slice().ok()?;
    let length = rest.read_uleb128().ok()?;
    Some((name.to_vec(), rest.split(length as usize).ok()?.to_vec()))
}

/// Returns the build id, which the linker has noted as the identity of the file's code.
pub fn build_id(elf: &Elf<'_>) -> Option<Vec<u8>> {
    Some(elf.build_id().ok()??.into())
}

fn path_of_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug").into())
}

fn checksum(file: &Content) -> io::Result<u32> {
    let mut sum = crc32fast::Hasher::new();
    let mut buffer = vec![0; 1 << 16];
    let mut position = 0;
    while let bytes @ 1.. = file.read_at(&mut buffer, position)? {
        sum.update(&buffer[..bytes]);
        position += bytes as u64;
    }
    Ok(sum.finalize())
}

/// Unpacks the MiniDebugInfo in `.gnu_debugdata`, as Fedora ships it.
pub fn embedded(elf: &Elf<'_>) -> Option<Content> {
    let (_, compressed) = elf::section(elf, ".gnu_debugdata")?;
    Some(Content::Bytes(unpack_xz(&compressed, MAX_MINI_DEBUG_BYTES)?.into()))
}

/// `None` if it is damaged, or unpacks to more than `max_bytes`.
fn unpack_xz(compressed: &[u8], max_bytes: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    lzma_rust2::XzReader::new(compressed, false)
        .take(max_bytes + 1)
        .read_to_end(&mut bytes)
        .ok()?;
    (bytes.len() as u64 <= max_bytes).then_some(bytes)
}

#[test]
fn mini_debug_info_is_unpacked_only_up_to_its_limit() {
    let script = "head -c 1000000 /dev/zero | xz -0";
    let packed = std::process::Command::new("sh").args(["-c", script]).output().unwrap().stdout;
    assert_eq!(unpack_xz(&packed, 1_000_000), Some(vec![0; 1_000_000]));
    assert_eq!(unpack_xz(&packed, 999_999), None);
    assert_eq!(unpack_xz(&packed[..packed.len() / 2], 1_000_000), None);
}

#[test]
fn a_path_counts_only_from_the_root_of_the_target() {
    let folder = tempfile::tempdir().unwrap();
    let [jail, outside] = ["jail", "outside"].map(|name| folder.path().join(name));
    std::fs::create_dir(&jail).unwrap();
    std::fs::write(jail.join("inside"), "text").unwrap();
    std::fs::write(&outside, "text").unwrap();
    let opens = |path: &Path, root: Option<&Root>| open_each([path.into()], root).next().is_some();
    let root = Root::at(jail.to_str().unwrap());

    assert!(opens("/inside".as_ref(), root.as_ref()));
    assert!(opens(&jail.join("inside"), root.as_ref()));
    assert!(opens(&outside, Root::own().as_ref()));
    for path in [&outside, &jail.join("../outside")] {
        assert!(!opens(path, root.as_ref()) && !opens(path, None), "{path:?}");
    }
    assert!(!opens("/proc/version".as_ref(), Root::own().as_ref()));
    assert_eq!(in_debug_folder("/usr/lib/debug/../../../etc/passwd".as_ref()), None);
    let shared = in_debug_folder("/usr/lib/debug/usr/bin/../../.dwz/app".as_ref());
    assert_eq!(shared, Some("/usr/lib/debug/.dwz/app".into()));
}
