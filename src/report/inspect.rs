//! A machine on one screen. Text and Markdown come from the same labelled lines.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::page::{Line, Page, Tone};
use super::sheet::{Sheet, joined, say, size, switch};
use super::{Detail, Report, gpu_lines, markdown};
use crate::machine::inventory::{Fits, HugePages, Inventory, MemoryKind, Node};
use crate::target::Key;
use crate::units::IdSet;

#[derive(Serialize, JsonSchema)]
pub struct Inspection {
    pub machine: String,
    #[serde(flatten)]
    pub inventory: Inventory,
    pub knobs: BTreeMap<Key, String>,
}

impl Inspection {
    fn sheet(&self, detail: Detail) -> Sheet {
        let (mut sheet, all) = (Sheet::default(), detail == Detail::Everything);
        self.platform(&mut sheet, all);
        self.memory(&mut sheet);
        gpu_lines::add(&mut sheet, &self.inventory, all);
        self.devices(&mut sheet, all);
        self.software(&mut sheet, all);
        self.knobs
            .iter()
            .filter(|_| all)
            .for_each(|(key, value)| sheet.add("Knobs", [Some(format!("{key} = {value}"))]));
        sheet.add(
            "Not checked",
            self.inventory
                .not_checked
                .iter()
                .map(|it| Some(format!("{} ({})", it.what, it.reason))),
        );
        sheet
    }

    fn platform(&self, sheet: &mut Sheet, all: bool) {
        let (it, cpu) = (&self.inventory.provenance, &self.inventory.cpu);
        let serial = it.serial.as_ref().filter(|_| all);
        sheet.add(
            "Machine",
            [
                it.host.clone(),
                it.vendor.clone(),
                it.product.clone(),
                say("BIOS {}", it.bios.as_ref()),
                say("serial {}", serial),
            ],
        );
        let base = say("VM on {}", it.hypervisor.as_ref()).or(Some("bare metal".to_owned()));
        let container = it.container.then(|| "in a container".to_owned());
        sheet.add(
            "Runs on",
            [
                base,
                container,
                say("steal {}%", it.steal_percent),
                say("clock {}", it.clock_source.as_ref()),
                say("IOMMU {}", it.iommu),
            ],
        );
        sheet.add(
            "CPU",
            [
                cpu.model.clone(),
                say("{} CPUs", Some(cpu.count)),
                cpu.architecture.clone(),
                size("{} pages", cpu.page_bytes),
            ],
        );
        for kind in cpu
            .core_types
            .iter()
            .filter(|kind| cpu.core_types.len() > 1 || kind.max_mhz.is_some())
        {
            sheet.add(
                "Cores",
                [
                    say("{}", kind.name),
                    say("cpu{}", Some(&kind.cpus)),
                    say("up to {}", kind.max_mhz),
                ],
            );
        }
        sheet.add(
            "Caches",
            cpu.caches.iter().map(|cache| {
                Some(format!(
                    "{} {} × {}",
                    cache.name,
                    cache.count,
                    cache.bytes.rounded()
                ))
            }),
        );
        let (with_cpus, without): (Vec<_>, Vec<_>) =
            cpu.nodes.iter().partition(|node| !node.cpus.is_empty());
        for node in cpu.nodes.iter().filter(|_| all) {
            sheet.add(
                "NUMA",
                [
                    say("node{}", Some(node.id)),
                    say("cpu{}", Some(&node.cpus).filter(|cpus| !cpus.is_empty())),
                    size("{}", node.memory_bytes),
                ],
            );
        }
        let ids = |nodes: &[&Node]| {
            Some(nodes.iter().map(|node| node.id).collect::<IdSet>())
                .filter(|ids| !ids.is_empty() && !all)
        };
        sheet.add(
            "NUMA",
            [
                say("node{} with CPUs", ids(&with_cpus)),
                say("node{} without", ids(&without)),
            ],
        );
    }

    fn memory(&self, sheet: &mut Sheet) {
        let it = &self.inventory.memory;
        let kind = match it.kind {
            MemoryKind::Unified => "{} unified, shared by CPU and GPU",
            MemoryKind::Coherent => "{} CPU, coherent with the GPU's",
            MemoryKind::Separate => "{} CPU, separate from the GPU's",
            MemoryKind::CpuOnly => "{}",
        };
        let as_nodes = size(
            "{} of GPU memory as NUMA nodes",
            Some(it.gpu_node_bytes).filter(|size| size.0 > 0),
        );
        sheet.add(
            "Memory",
            [
                size(kind, it.cpu_bytes),
                size("{} GPU", it.gpu_bytes),
                as_nodes,
                size("{} swap", it.swap_bytes),
            ],
        );
        let pool = |pool: &HugePages| match pool.count {
            0 => format!("none of {}", pool.page_bytes.rounded()),
            count => format!("{count} × {}", pool.page_bytes.rounded()),
        };
        sheet.add("Huge pages", it.huge_pages.iter().map(pool).map(Some));
        let fits =
            |place: &str, fits: Option<Fits>| {
                fits.map(|Fits { usable_bytes, fp16, fp8, fp4 }| {
                format!(
                    "{} {place}: {fp16}B at FP16, {fp8}B at FP8, {fp4}B at FP4 (weights only)",
                    usable_bytes.rounded()
                )
            })
            };
        sheet.add("Fits now", [fits("on the GPU", it.model_on_gpu)]);
        let place = if it.model_on_gpu.is_some() {
            "with CPU memory"
        } else {
            "in CPU memory"
        };
        sheet.add(
            "Fits now",
            [fits(
                place,
                it.model_with_cpu.filter(|_| it.kind != MemoryKind::Unified),
            )],
        );
    }

    fn devices(&self, sheet: &mut Sheet, all: bool) {
        let Inventory {
            pci,
            nvme,
            nics,
            rdma,
            ..
        } = &self.inventory;
        let domains =
            pci.chunk_by(|a, b| a.address.split(':').next() == b.address.split(':').next());
        let disks = nvme.iter().map(|disk| {
            (
                &disk.name,
                joined([
                    disk.model.clone(),
                    size("{}", disk.bytes),
                    say("firmware {}", disk.firmware.as_ref()),
                    say("serial {}", disk.serial.as_ref().filter(|_| all)),
                ]),
            )
        });
        let nics = nics.iter().map(|nic| {
            (
                &nic.name,
                joined([
                    nic.driver.clone(),
                    nic.state.clone(),
                    say("{} Mb/s", nic.mbit_per_s),
                    say("MTU {}", nic.mtu),
                    nic.mac.clone().filter(|_| all),
                ]),
            )
        });
        let ports = rdma.iter().map(|port| {
            (
                &port.device,
                joined([
                    port.link_layer.clone(),
                    port.state.clone(),
                    port.rate.clone(),
                    say("MTU {}", port.mtu),
                    port.interface.clone().filter(|_| all),
                ]),
            )
        });
        for (label, things) in [
            ("NVMe", disks.collect::<Vec<_>>()),
            ("NICs", nics.collect()),
            ("RDMA", ports.collect()),
        ] {
            match all || things.len() == 1 {
                true => things
                    .into_iter()
                    .for_each(|(name, line)| sheet.add(label, [Some(format!("{name}: {line}"))])),
                false => sheet.add_counted(label, things.into_iter().map(|(_, line)| line)),
            }
        }
        if !all {
            let count = domains.count();
            return sheet.add(
                "PCI",
                [(count > 0).then(|| {
                    format!(
                        "{} devices in {count} domain{}",
                        pci.len(),
                        if count == 1 { "" } else { "s" }
                    )
                })],
            );
        }
        for device in domains.flatten() {
            let label = format!(
                "PCI {}",
                device.address.split(':').next().unwrap_or_default()
            );
            sheet.add(
                label,
                [
                    Some(format!("{} {}", device.address, device.id)),
                    say("class {}", Some(&device.class)),
                    device.driver.clone(),
                    say("node{}", device.node),
                ],
            );
        }
    }

    fn software(&self, sheet: &mut Sheet, all: bool) {
        let (it, security) = (&self.inventory.software, &self.inventory.security);
        sheet.add(
            "OS",
            [
                it.os.clone(),
                say("DGX OS {}", it.dgx_os.as_ref()),
                say("Linux {}", it.kernel.as_ref()),
            ],
        );
        sheet.add(
            "Booted with",
            [Some(it.boot_parameters.join(" ")).filter(|line| all && !line.is_empty())],
        );
        let modules = it
            .open_modules
            .map(|open| if open { "open" } else { "proprietary" });
        sheet.add(
            "Driver",
            [
                say("{}", it.driver.as_ref()),
                say("{} modules", modules),
                say("runs CUDA up to {}", it.driver_cuda.as_ref()),
            ],
        );
        let nvcc = (it.cuda.is_some() || it.nvcc_on_path).then_some(if it.nvcc_on_path {
            "on"
        } else {
            "not on"
        });
        sheet.add(
            "CUDA",
            [say("{}", it.cuda.as_ref()), say("nvcc is {} PATH", nvcc)],
        );
        let components: Vec<_> = it
            .components
            .iter()
            .map(|(name, version)| Some(format!("{name} {version}")))
            .collect();
        components
            .chunks(4)
            .for_each(|some| sheet.add("Software", some.to_vec()));
        for python in &it.python {
            let packages = python
                .packages
                .iter()
                .map(|(name, version)| Some(format!("{name} {version}")));
            sheet.add(
                "Python",
                [Some(format!("{} in {}", python.version, python.prefix))]
                    .into_iter()
                    .chain(packages),
            );
        }
        let parts = [
            switch("Secure Boot", security.secure_boot),
            say("lockdown {}", security.lockdown.as_ref()),
            security.access_control.clone(),
            say("ASLR {}", security.aslr),
            switch("dmesg restriction", security.dmesg_restricted),
        ];
        sheet.add("Security", parts);
    }
}

impl Report for Inspection {
    fn text(&self, page: &mut Page, detail: Detail) {
        page.line(Tone::Strong, &self.machine);
        page.gap();
        let line = |[label, text]: [String; 2]| Line {
            cells: vec![(Tone::Strong, label), (Tone::Plain, text)],
            below: vec![],
        };
        page.table(
            &self
                .sheet(detail)
                .labelled_once()
                .map(line)
                .collect::<Vec<_>>(),
        );
    }

    fn markdown(&self, detail: Detail) -> String {
        let header = vec![String::new(), self.machine.clone()];
        markdown::table(
            [header]
                .into_iter()
                .chain(self.sheet(detail).labelled_once().map(Vec::from)),
        )
    }
}
