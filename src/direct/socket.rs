//! The socket in a node's data folder. [`SocketPath`] names it, however long the folder's own path is.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// The socket's name in the data folder.
pub const SOCKET_FILE: &str = "node.sock";

/// A path to a folder's socket. It is valid for as long as this value exists.
///
/// A socket's address holds only 107 bytes, which a deep `ROS_HOME` and a namespace can exceed. So the folder is
/// opened, and named by its file descriptor.
pub struct SocketPath {
    _folder: File,
    path: PathBuf,
}

impl SocketPath {
    /// Fails if the folder cannot be opened.
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let folder = File::open(folder)?;
        Ok(Self { path: format!("/proc/self/fd/{}/{SOCKET_FILE}", folder.as_raw_fd()).into(), _folder: folder })
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

/// Whether a node is behind the socket in this folder. A node that was killed leaves the file behind.
pub fn is_listening(folder: &Path) -> bool {
    SocketPath::in_folder(folder).and_then(std::os::unix::net::UnixStream::connect).is_ok()
}
