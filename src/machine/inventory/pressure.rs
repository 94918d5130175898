//! How hard memory is pressed, and what holds it.

use procfs::{FromRead, MemoryPressure};

use crate::host::nvml::{Call, GpuProcess};
use crate::machine::Machine;
use crate::units::Bytes;

#[derive(Debug, Default)]
pub struct Pressure {
    /// The share of the last 10 or 60 seconds, whichever is more, in which all work waited for
    /// memory. None on a kernel that does not keep it.
    pub stalled_percent: Option<f32>,
    pub swap_free: Option<Bytes>,
    /// The largest first.
    pub holders: Vec<MemoryHolder>,
}

#[derive(Debug)]
pub struct MemoryHolder {
    pub name: String,
    pub size: Bytes,
}

impl Machine<'_> {
    pub(super) fn pressure(&self) -> Pressure {
        let mut holders = self.gpu_processes();
        let shared = self.size_of("Shmem");
        // What is in tmpfs counts as cached, but cannot be dropped.
        let cache = self.size_of("Cached").minus(shared);
        for (name, size) in [
            ("/dev/shm and other shared memory", shared),
            ("the page cache", cache),
            ("programs' own memory", self.size_of("AnonPages")),
            ("huge page pools", self.size_of("Hugetlb")),
        ] {
            let name = name.to_owned();
            holders.push(MemoryHolder { name, size });
        }
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.size));
        Pressure {
            stalled_percent: self.stalled_percent(),
            swap_free: self.or_gap(self.meminfo("SwapFree")),
            holders,
        }
    }

    fn size_of(&self, field: &str) -> Bytes {
        self.or_gap(self.meminfo(field)).unwrap_or_default()
    }

    fn stalled_percent(&self) -> Option<f32> {
        let text = self.text("/proc/pressure/memory");
        let all_work = MemoryPressure::from_read(text.as_bytes()).ok()?.full;
        Some(all_work.avg10.max(all_work.avg60))
    }

    /// On unified memory, what CUDA holds is in no field of /proc/meminfo, nor in a process's RSS.
    fn gpu_processes(&self) -> Vec<MemoryHolder> {
        let mut holders = vec![];
        for gpu in self.gpus().into_iter().flatten() {
            let processes: Vec<GpuProcess> = self.ask(gpu, Call::Processes).unwrap_or_default();
            for GpuProcess { pid, memory } in processes {
                // In a container, the host's pid may be that of another process.
                let name = match self.word(&format!("/proc/{pid}/comm")) {
                    Some(name) if !self.host.looks_like_container() => {
                        format!("GPU process {pid} ({name})")
                    }
                    Some(_) | None => format!("GPU process {pid}"),
                };
                holders.push(MemoryHolder { name, size: memory });
            }
        }
        holders
    }
}
