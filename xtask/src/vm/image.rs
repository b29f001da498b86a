//! The guests' kernel and initrd, made once from Debian's packages.
//!
//! The initrd holds only BusyBox and a few modules. Every other program is the host's own.

use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::packages;
use crate::scratch::Scratch;

const PACKAGES: [&str; 8] = [
    "qemu-system-x86",
    "busybox-static",
    "kmod",
    "iproute2",
    "ibverbs-providers",
    "librdmacm1",
    "util-linux",
    "xz-utils",
];
const KERNEL_PACKAGE: &str = "linux-image-amd64";
/// Soft-RoCE asks for its checksum by name, so no dependency brings in `crc32_generic`.
const MODULES: [&str; 10] = [
    "virtio_pci",
    "virtio_console",
    "virtio_net",
    "9pnet_virtio",
    "9p",
    "dummy",
    "sch_netem",
    "crc32_generic",
    "rdma_rxe",
    "rdma_ucm",
];
const SCRIPTS: [(&str, &str); 2] =
    [("init", include_str!("init.sh")), ("agent", include_str!("agent.sh"))];

pub(super) struct Image {
    pub(super) kernel: PathBuf,
    pub(super) initrd: PathBuf,
}

impl Image {
    /// Checks that this machine can run guests, and builds the image in `home` unless it is there.
    pub(super) fn prepare(home: &Path) -> Result<Self> {
        packages::require_debian(&PACKAGES)?;
        let mut recipe = DefaultHasher::new();
        (MODULES, SCRIPTS).hash(&mut recipe);
        let folder = home.join(format!("image-{:016x}", recipe.finish()));
        let image = Self { kernel: folder.join("vmlinux"), initrd: folder.join("initrd") };
        // Tools that cache a target folder may keep its folders and drop their files.
        if !(image.kernel.is_file() && image.initrd.is_file()) {
            let scratch = Scratch::new(home)?;
            build(scratch.path()).context("cannot build the guests' image")?;
            fs::create_dir_all(&folder)?;
            fs::rename(scratch.path().join("vmlinux"), &image.kernel)?;
            fs::rename(scratch.path().join("initrd"), &image.initrd)?;
        }
        Ok(image)
    }
}

/// Leaves `vmlinux` and `initrd` in `folder`.
fn build(folder: &Path) -> Result<()> {
    let version = unpack_kernel(folder)?;

    // QEMU can start the kernel uncompressed, which saves an emulated CPU some seconds.
    let compressed = fs::read(folder.join(format!("kernel/boot/vmlinuz-{version}")))?;
    let payload = xz_payload(&compressed).context("the kernel is not a bzImage packed with xz")?;
    fs::write(folder.join("vmlinux.xz"), payload)?;
    run(folder, "unxz", &["vmlinux.xz"])?;

    let root = folder.join("root");
    for name in ["bin", "host", "modules"] {
        fs::create_dir_all(root.join(name))?;
    }
    fs::copy("/bin/busybox", root.join("bin/busybox")).context("cannot copy /bin/busybox")?;
    for (name, text) in SCRIPTS {
        fs::write(root.join(name), text)?;
        fs::set_permissions(root.join(name), Permissions::from_mode(0o755))?;
    }
    run(folder, "/sbin/depmod", &["--basedir=kernel", &version])?;
    let query = ["--dirname=kernel", "--set-version", &version, "--show-depends", "--all"];
    let steps = run(folder, "/sbin/modprobe", &[&query[..], &MODULES].concat())?;
    for (number, module) in load_order(&steps).into_iter().enumerate() {
        fs::copy(folder.join(module), root.join(format!("modules/{number:03}.ko")))?;
    }
    run(&root, "sh", &["-c", "busybox find . | busybox cpio -o -H newc >../initrd"])?;
    Ok(())
}

/// Unpacks Debian's current kernel, without installing it, and returns its version.
fn unpack_kernel(folder: &Path) -> Result<String> {
    let advice = || format!("apt does not offer {KERNEL_PACKAGE}; run apt-get update");
    let depends = run(folder, "apt-cache", &["depends", KERNEL_PACKAGE]).with_context(advice)?;
    let version = kernel_version(&depends).with_context(advice)?;
    let package = format!("linux-image-{version}");
    eprintln!("Building the guests' image from {package}");
    run(folder, "apt-get", &["download", &package]).with_context(advice)?;
    run(folder, "sh", &["-c", "dpkg-deb --extract linux-image-*.deb kernel"])?;
    Ok(version.to_owned())
}

fn kernel_version(depends: &str) -> Option<&str> {
    depends.lines().find_map(|line| line.trim().strip_prefix("Depends: linux-image-"))
}

/// The files in modprobe's list of steps, each at its first mention.
fn load_order(steps: &str) -> Vec<&str> {
    let mut files = Vec::new();
    for step in steps.lines().filter_map(|line| line.strip_prefix("insmod ")) {
        // The host's options for the module may follow.
        let file = step.find(".ko ").map_or(step, |end| &step[..end + ".ko".len()]);
        if !files.contains(&file) {
            files.push(file);
        }
    }
    files
}

/// The compressed kernel within a bzImage. The offsets are those of the x86 boot protocol.
fn xz_payload(image: &[u8]) -> Option<&[u8]> {
    let word = |at: usize| Some(u32::from_le_bytes(*image.get(at..)?.first_chunk()?) as usize);
    let setup_sectors = usize::from(*image.get(0x1f1)?);
    let start = (setup_sectors + 1) * 512 + word(0x248)?;
    // The last four bytes are the unpacked size, and no part of the stream.
    let payload = image.get(start..)?.get(..word(0x24c)?.checked_sub(4)?)?;
    payload.starts_with(b"\xfd7zXZ\0").then_some(payload)
}

/// Returns the standard output of a program that has succeeded.
fn run(folder: &Path, program: &str, args: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    // apt translates its output.
    command.args(args).current_dir(folder).env("LC_ALL", "C").stdin(Stdio::null());
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    let (status, errors) = (output.status, String::from_utf8_lossy(&output.stderr));
    ensure!(status.success(), "{program} {} ended with {status}:\n{errors}", args.join(" "));
    Ok(String::from_utf8(output.stdout)?)
}

#[cfg(test)]
mod tests;
