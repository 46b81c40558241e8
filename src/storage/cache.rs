//! The cache folder, for files that lookout can make or download again: bag indexes and models.

use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

/// Where a file or a folder of the cache is, whether or not it exists.
pub fn path(name: &str) -> PathBuf {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache =
        variable("XDG_CACHE_HOME").unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"));
    variable("LOOKOUT_CACHE").unwrap_or_else(|| user_cache.join("lookout")).join(name)
}

/// Returns a folder in the cache, and creates it if it is missing. Only its owner can enter it.
pub fn folder(name: &str) -> io::Result<PathBuf> {
    let path = path(name);
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&path);
    created.map_err(|error| io::Error::new(error.kind(), format!("cannot create {}: {error}", path.display())))?;
    Ok(path)
}
