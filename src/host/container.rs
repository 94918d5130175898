//! Whether what this process sees is the host's, or only a container's.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, fstatat};
use nix::sys::statfs::{FsType, OVERLAYFS_SUPER_MAGIC, PROC_SUPER_MAGIC, TMPFS_MAGIC, fstatfs};
use procfs::process::Process;

use super::{BOOT_ID, Host, STATE};

const MARKERS: [&str; 3] = [
    "/.dockerenv",
    "/run/.containerenv",
    "/run/systemd/container",
];
const RAMFS_MAGIC: FsType = FsType(0x8584_58f6);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Namespace {
    Network,
    Ipc,
    Uts,
    Pid,
    User,
}

/// Whose file system a path is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    /// The host's init finds the same file there.
    Hosts,
    /// A disk that init's view cannot be held against, or that only this mount namespace has there.
    Mounted,
    /// It ends with this container or mount namespace.
    Private,
}

/// What this process can see of the host's init.
enum Init {
    Root(File),
    /// It is there, and we may not look, as an ordinary user may not.
    Closed,
    /// /proc is that of another PID namespace.
    Hidden,
}

pub(super) struct HostView {
    init: Init,
    in_container: bool,
}

impl Host {
    pub fn has_container_marker(&self) -> bool {
        MARKERS.iter().any(|marker| self.exists(marker) == Ok(true))
    }

    /// Whether this process is in the host's own namespace of that kind.
    pub fn shares(&self, namespace: Namespace) -> bool {
        // The kernel's fixed inode numbers for the first namespaces, from proc_ns.h.
        let (name, first) = match namespace {
            Namespace::Ipc => ("ipc", 0xEFFF_FFFF_u32),
            Namespace::Uts => ("uts", 0xEFFF_FFFE),
            Namespace::User => ("user", 0xEFFF_FFFD),
            Namespace::Pid => ("pid", 0xEFFF_FFFC),
            // The first network has no such number, but only it has this key.
            Namespace::Network => {
                let is_plain_tree = !self.has_real_kernel() && !self.has_container_marker();
                return is_plain_tree
                    || self.exists("/proc/sys/net/core/netdev_max_backlog") == Ok(true);
            }
        };
        let path = format!("/proc/self/ns/{name}");
        let link = self.link(&path).or_else(|error| {
            // A tree's /proc need not know this process.
            if self.has_real_kernel() {
                Ok(std::fs::read_link(&path)?.display().to_string())
            } else {
                Err(error)
            }
        });
        // A kernel without the link has no such namespaces.
        link.ok()
            .is_none_or(|link| link == format!("{name}:[{first}]"))
    }

    fn view(&self) -> &HostView {
        self.view.get_or_init(|| {
            let init = self.find_init();
            let has_own_root = match &init {
                Init::Root(root) => !self.is_same_under(root, "/"),
                Init::Closed => false,
                Init::Hidden => true,
            };
            // WSL runs a whole machine in a PID namespace, and systemd there calls itself a container.
            let is_wsl = self.exists("/run/WSL") == Ok(true);
            HostView {
                init,
                in_container: !is_wsl && (has_own_root || self.has_container_marker()),
            }
        })
    }

    fn find_init(&self) -> Init {
        // Kernel threads show in the host's /proc alone.
        if !self.shares(Namespace::Pid)
            && self.text("/proc/2/comm") != Ok(Some("kthreadd".to_owned()))
        {
            return Init::Hidden;
        }
        let flags = OFlag::O_PATH | OFlag::O_CLOEXEC;
        let root = self
            .open("/proc/1", flags)
            .and_then(|init| Ok(openat(init, "root", flags, Mode::empty())?));
        root.map_or(Init::Closed, |root| Init::Root(root.into()))
    }

    /// Whether `path`, which has no link above it, is the same file under another root.
    fn is_same_under(&self, root: &File, path: &str) -> bool {
        let theirs = fstatat(
            root,
            format!(".{path}").as_str(),
            AtFlags::AT_SYMLINK_NOFOLLOW,
        );
        match (self.link_metadata(path), theirs) {
            (Ok(ours), Ok(theirs)) => (ours.dev(), ours.ino()) == (theirs.st_dev, theirs.st_ino),
            _ => false,
        }
    }

    /// `path` without links, or the nearest folder above it that exists.
    fn nearest(&self, path: &str) -> io::Result<(String, File)> {
        let real = self.resolve(path).unwrap_or_else(|_| path.to_owned());
        let mut parts = Path::new(&real).ancestors().filter_map(Path::to_str);
        let found =
            parts.find_map(|part| Some((part.to_owned(), self.open(part, OFlag::O_PATH).ok()?)));
        found.ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub fn storage(&self, path: &str) -> Storage {
        if !self.has_real_kernel() {
            return Storage::Hosts;
        }
        let Ok((path, file)) = self.nearest(path) else {
            return Storage::Private;
        };
        let HostView { init, in_container } = self.view();
        match init {
            Init::Root(root) if self.is_same_under(root, &path) => return Storage::Hosts,
            Init::Closed if !in_container => return Storage::Hosts,
            Init::Root(_) | Init::Closed | Init::Hidden => {}
        }
        let fleeting = [TMPFS_MAGIC, RAMFS_MAGIC, OVERLAYFS_SUPER_MAGIC];
        if fstatfs(&file).is_ok_and(|fs| fleeting.contains(&fs.filesystem_type()))
            || (*in_container
                && (self.is_same_mount(&path, "/") || !is_mounted_from_same_path(&file)))
        {
            return Storage::Private;
        }
        Storage::Mounted
    }

    /// systemd-nspawn and LXC mount a boot id of their own over the kernel's.
    pub fn has_containers_boot_id(&self) -> bool {
        let file_system = self
            .open(BOOT_ID, OFlag::O_PATH)
            .and_then(|file| Ok(fstatfs(file)?.filesystem_type()));
        self.has_real_kernel()
            && file_system.is_ok_and(|it| it != PROC_SUPER_MAGIC)
            && self.view().in_container
    }

    pub fn is_same_mount(&self, a: &str, b: &str) -> bool {
        let mount = |path| {
            self.nearest(path)
                .ok()
                .and_then(|(_, file)| mount_id(&file))
        };
        mount(a) == mount(b)
    }

    /// Whether `path` belongs to the same machine as the journal does.
    /// In a container that was given the host's journal, its own /etc is not what that journal speaks of.
    pub fn is_beside_state(&self, path: &str) -> bool {
        match self.storage(STATE) {
            Storage::Hosts => self.storage(path) == Storage::Hosts,
            Storage::Mounted => self.storage(path) != Storage::Private,
            Storage::Private => true,
        }
    }
}

pub(super) fn mount_id(file: &File) -> Option<i32> {
    let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd())).ok()?;
    info.lines()
        .find_map(|line| line.strip_prefix("mnt_id:")?.trim().parse().ok())
}

/// Whether a mount puts `file` where the host has it. A volume is a disk too, but the host never looks there.
fn is_mounted_from_same_path(file: &File) -> bool {
    let Ok(mounts) = Process::myself().and_then(|process| process.mountinfo()) else {
        return false;
    };
    let id = mount_id(file);
    let Some(mount) = mounts.into_iter().find(|mount| Some(mount.mnt_id) == id) else {
        return false;
    };
    // The source is given within its own file system, which may be the host's /var, or hold its / in a subvolume.
    let source = Path::new(mount.root.trim_start_matches('/'));
    let target = mount
        .mount_point
        .strip_prefix("/")
        .unwrap_or(&mount.mount_point);
    source.as_os_str().is_empty() || source.ends_with(target) || target.ends_with(source)
}
