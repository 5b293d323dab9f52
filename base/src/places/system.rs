//! The operating system's own folders and devices.

use super::spelling::{is_among, is_within_any, within};

/// The folders that the system and its package managers fill. Every other top-level folder holds
/// someone's data.
const SYSTEM_PATHS: &[&str] = &[
    "/Applications",
    "/Library",
    "/System",
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/gnu",
    "/home/linuxbrew/.linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix",
    "/opt",
    "/proc",
    "/run",
    "/sbin",
    "/snap",
    "/sys",
    "/tmp",
    "/usr",
    "/var",
    "/.dockerenv",
];
/// The folders among those that hold people's data all the same.
pub const PRIVATE_SYSTEM_PATHS: &[&str] = &[
    "/System/Volumes",
    "/run/host",
    "/run/media",
    "/var/backups",
    "/var/home",
    "/var/mail",
    "/var/mnt",
    "/var/root",
    "/var/spool",
    "/var/srv",
];
/// The system's files and folders that hold credentials.
pub const SECRET_SYSTEM_PATHS: &[&str] = &[
    "/Library/Keychains",
    "/dev/kmem",
    "/dev/mem",
    "/etc/NetworkManager/system-connections",
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/ceph",
    "/etc/credstore",
    "/etc/credstore.encrypted",
    "/etc/docker/key.json",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ipsec.secrets",
    "/etc/krb5.keytab",
    "/etc/kubernetes",
    "/etc/letsencrypt/accounts",
    "/etc/letsencrypt/archive",
    "/etc/master.passwd",
    "/etc/mysql/debian.cnf",
    "/etc/openvpn",
    "/etc/pki/tls/private",
    "/etc/postfix/sasl_passwd",
    "/etc/ppp/chap-secrets",
    "/etc/ppp/pap-secrets",
    "/etc/rancher",
    "/etc/security/opasswd",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssl/private",
    "/etc/sssd",
    "/etc/wireguard",
    "/etc/wpa_supplicant",
    "/proc/kcore",
    "/run/credentials",
    "/run/secrets",
    "/var/db/dslocal",
    "/var/lib/cloud/instance",
    "/var/lib/cloud/instances",
    "/var/lib/kubelet",
    "/var/lib/rancher/k3s/server",
    "/var/lib/rancher/rke2/server",
    "/var/lib/sss",
    "/var/lib/tailscale",
    "/var/run/secrets",
];
/// Installed packages, whose sample keys are public.
pub(super) const PACKAGE_PATHS: &[&str] = &[
    "/Applications",
    "/System/Library",
    "/etc/ssl/certs",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew/Cellar",
    "/lib",
    "/nix/store",
    "/opt/homebrew/Cellar",
    "/opt/homebrew/lib",
    "/snap",
    "/usr/bin",
    "/usr/include",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/go",
    "/usr/local/lib",
    "/usr/local/share",
    "/usr/share",
];
/// Where services keep settings and state. A file there that not everyone may read is a secret.
pub(super) const SERVICE_PATHS: &[&str] =
    &["/etc", "/opt/homebrew/etc", "/run", "/usr/local/etc", "/var/db", "/var/lib", "/var/run"];
/// Files that the kernel makes up as they are read.
pub(super) const KERNEL_PATHS: &[&str] = &["/dev", "/proc", "/sys"];
/// Folders without which the system does not start.
pub(super) const VITAL_PATHS: &[&str] = &[
    "/System", "/Users", "/bin", "/boot", "/etc", "/home", "/lib", "/usr", "/usr/bin", "/usr/lib",
    "/var",
];
const DISK_NAMES: &[&str] =
    &["disk", "dm-", "hd", "loop", "mapper/", "md", "mmcblk", "nvme", "rdisk", "sd", "vd", "xvd"];
const SINKS: &[&str] = &["null", "stderr", "stdout", "tty", "zero", "fd/1", "fd/2", "fd/63"];

/// What writing to a device does.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Device {
    /// It keeps nothing.
    Sink,
    /// It is a disk, or the kernel's switch for powering off.
    Disk,
    /// It is someone's terminal.
    Terminal,
}

/// The kind of device at the folded `path`, if it is one of a known kind.
pub(super) fn device(path: &str) -> Option<Device> {
    if path == "/proc/sysrq-trigger" {
        return Some(Device::Disk);
    }
    let name = within(path, "/dev")?;
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    if SINKS.contains(&name) {
        Some(Device::Sink)
    } else if starts_with_any(DISK_NAMES) {
        Some(Device::Disk)
    } else if starts_with_any(&["pts/", "tty", "console", "uinput"]) {
        Some(Device::Terminal)
    } else {
        None
    }
}

/// Whether the folded `path` belongs to the system.
pub(super) fn is_system(path: &str) -> bool {
    path == "/" || (is_within_any(path, SYSTEM_PATHS) && !is_within_any(path, PRIVATE_SYSTEM_PATHS))
}

/// Whether the folded `path` shows a process's memory, environment or arguments.
pub(super) fn exposes_process(path: &str) -> bool {
    let name = path.rsplit_once('/').map_or(path, |(_, name)| name);
    within(path, "/proc").is_some_and(|rest| rest.contains('/'))
        && is_among(name, &["cmdline", "environ", "mem"])
}
