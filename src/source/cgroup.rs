//! The cgroups of a process, and the room that their limits leave.

use std::fs;
use std::path::{Path, PathBuf};

use procfs::process::MountInfo;

use super::Process;

/// Version 1 writes "no limit" as a huge number.
const NO_LIMIT: u64 = 1 << 60;

/// Holds a limit, and how much of it is in use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Room {
    pub limit: u64,
    pub used: u64,
}

impl Room {
    pub(super) fn free(self) -> u64 {
        self.limit.saturating_sub(self.used)
    }
}

impl Process {
    /// Returns the tightest memory limit of its cgroup and those above it.
    pub(super) fn memory_limit(&self) -> Option<u64> {
        self.cgroup_memory()
            .into_iter()
            .map(|room| room.limit)
            .min()
    }

    /// Returns one entry for each cgroup that has a limit. The page cache does not count, as it can
    /// be dropped.
    pub(super) fn cgroup_memory(&self) -> Vec<Room> {
        let room = |folder: &PathBuf| {
            let (limit, used, prefix) = if folder.join("memory.max").exists() {
                ("memory.max", "memory.current", "")
            } else {
                ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
            };
            let statistics = fs::read_to_string(folder.join("memory.stat")).unwrap_or_default();
            let cache = statistics.lines().filter_map(|line| {
                let (name, bytes) = line.strip_prefix(prefix)?.split_once(' ')?;
                bytes
                    .parse::<u64>()
                    .ok()
                    .filter(|_| ["active_file", "inactive_file"].contains(&name))
            });
            let used = number(folder, used)?.saturating_sub(cache.sum());
            Some(Room {
                limit: number(folder, limit)?,
                used,
            })
        };
        self.cgroup_folders("memory")
            .iter()
            .filter_map(room)
            .collect()
    }

    /// Returns one entry for each cgroup that limits its threads and processes.
    pub(super) fn cgroup_tasks(&self) -> Vec<Room> {
        let room = |folder: &PathBuf| {
            Some(Room {
                limit: number(folder, "pids.max")?,
                used: number(folder, "pids.current")?,
            })
        };
        self.cgroup_folders("pids")
            .iter()
            .filter_map(room)
            .collect()
    }

    pub(super) fn container(&self) -> Option<String> {
        container_in(&self.read("cgroup")).map(String::from)
    }

    /// Returns whether heaptop's own memory counts against the same limits.
    pub(super) fn shares_our_cgroup(&self) -> bool {
        fs::read_to_string("/proc/self/cgroup").is_ok_and(|own| own == self.read("cgroup"))
    }

    /// Returns the folder of its cgroup, and of those above it that can be seen. Our own mounts
    /// lack a cgroup outside our namespace, so the mounts of the process are tried too.
    fn cgroup_folders(&self, controller: &str) -> Vec<PathBuf> {
        let groups = self.read("cgroup");
        let found = [Path::new("/proc/self"), &self.proc]
            .into_iter()
            .find_map(|viewer| {
                let mounts = fs::read_to_string(viewer.join("mountinfo")).ok()?;
                let (mount, below) = locate(&groups, &mounts, controller)?;
                let mount = viewer.join("root").join(mount.strip_prefix("/").ok()?);
                let members = fs::read_to_string(mount.join(&below).join("cgroup.procs")).ok()?;
                let is_member = members.lines().any(|pid| pid.parse() == Ok(self.pid));
                is_member.then(|| below.ancestors().map(|group| mount.join(group)).collect())
            });
        found.unwrap_or_default()
    }
}

/// Finds the mount point of a controller, and the path of the cgroup below it. The kernel writes
/// both texts relative to the cgroup namespace of their reader.
fn locate(groups: &str, mounts: &str, controller: &str) -> Option<(PathBuf, PathBuf)> {
    let path_in = |hierarchy: &str| {
        groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers
                .split(',')
                .any(|name| name == hierarchy)
                .then_some(path)
        })
    };
    let version_1 = path_in(controller);
    let path = Path::new(version_1.or_else(|| path_in(""))?);
    // A later mount hides an earlier one at the same place.
    mounts
        .lines()
        .rev()
        .filter_map(|line| MountInfo::from_line(line).ok())
        .find_map(|mount| {
            let has_controller = match version_1 {
                Some(_) => {
                    mount.fs_type == "cgroup" && mount.super_options.contains_key(controller)
                }
                None => mount.fs_type == "cgroup2",
            };
            let below = path
                .strip_prefix(&mount.root)
                .ok()
                .filter(|below| !below.starts_with(".."))?;
            has_controller.then(|| (mount.mount_point, below.to_owned()))
        })
}

/// Docker, containerd and CRI-O name the cgroup of a container by its id, which has 64 hexadecimal digits.
fn container_in(groups: &str) -> Option<&str> {
    groups
        .rsplit(|c: char| !c.is_ascii_hexdigit())
        .find(|digits| digits.len() == 64)
}

/// Returns `None` where there is no limit.
fn number(folder: &Path, file: &str) -> Option<u64> {
    fs::read_to_string(folder.join(file))
        .ok()?
        .trim()
        .parse()
        .ok()
        .filter(|&limit| limit < NO_LIMIT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_is_known_by_its_cgroup() {
        let id = "0123456789abcdef".repeat(4);
        for path in [
            "/docker/ID",
            "/../kubepods-pod5f_3a.slice/cri-containerd-ID.scope",
        ] {
            let groups = format!("0::{}\n", path.replace("ID", &id));
            assert_eq!(container_in(&groups), Some(&*id));
        }
        assert_eq!(container_in("0::/system.slice/shop.service\n"), None);
    }

    #[test]
    fn a_cgroup_outside_our_namespace_is_found_only_among_its_own_mounts() {
        let mounts = |root| format!("30 20 0:26 {root} /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
        let found = |path, root| {
            locate(&format!("0::{path}\n"), &mounts(root), "memory").map(|(_, below)| below)
        };
        assert_eq!(
            found("/system.slice/shop", "/"),
            Some("system.slice/shop".into())
        );
        assert_eq!(found("/../other/app", "/"), None);
        assert_eq!(found("/../other/app", "/../other"), Some("app".into()));
    }
}
