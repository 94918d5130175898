//! What is compared, and where it stands in an inspect report.

/// Where an attribute stands in an inspect report. A `*` goes through a list.
pub const ATTRIBUTES: [(&str, &str); 46] = [
    ("profile", "tuning/profile"),
    ("profile hash", "tuning/profile_hash"),
    ("vendor", "provenance/vendor"),
    ("product", "provenance/product"),
    ("BIOS", "provenance/bios"),
    ("hypervisor", "provenance/hypervisor"),
    ("IOMMU", "provenance/iommu"),
    ("clock source", "provenance/clock_source"),
    ("CPU", "cpu/model"),
    ("CPUs", "cpu/count"),
    ("page size", "cpu/page_bytes"),
    ("CPU memory", "memory/cpu_bytes"),
    ("swap", "memory/swap_bytes"),
    ("GPU", "gpus/*/name"),
    ("GPU memory", "gpus/*/memory_bytes"),
    ("VBIOS", "gpus/*/vbios"),
    ("InfoROM", "gpus/*/inforom"),
    ("GSP firmware", "gpus/*/gsp_firmware"),
    ("PCIe width", "gpus/*/pcie/width"),
    ("PCIe generation", "gpus/*/pcie/max_generation"),
    ("enforced power limit", "gpus/*/enforced_power_limit_mw"),
    ("ECC", "gpus/*/ecc_enabled"),
    ("MIG", "gpus/*/mig"),
    ("confidential computing", "gpus/*/confidential_computing"),
    ("fabric state", "gpus/*/fabric/state"),
    ("fabric error", "gpus/*/fabric/error"),
    ("fabric faults", "gpus/*/fabric/faults/*"),
    ("NVLink domain", "gpus/*/fabric/cluster_uuid"),
    ("NVLink clique", "gpus/*/fabric/clique"),
    ("NVMe", "nvme/*/model"),
    ("NVMe firmware", "nvme/*/firmware"),
    ("RDMA link layer", "rdma/*/link_layer"),
    ("RDMA rate", "rdma/*/rate"),
    ("RDMA state", "rdma/*/state"),
    ("RDMA firmware", "rdma/*/firmware"),
    ("OS", "software/os"),
    ("DGX OS", "software/dgx_os"),
    ("kernel", "software/kernel"),
    ("driver", "software/driver"),
    ("open modules", "software/open_modules"),
    ("CUDA", "software/cuda"),
    ("Secure Boot", "security/secure_boot"),
    ("lockdown", "security/lockdown"),
    ("access control", "security/access_control"),
    ("ASLR", "security/aslr"),
    ("dmesg restricted", "security/dmesg_restricted"),
];

/// Attributes that are the length of a list.
pub const COUNTS: [(&str, &str); 3] = [
    ("GPUs", "gpus/*"),
    ("NVMe disks", "nvme/*"),
    ("RDMA ports", "rdma/*"),
];

/// Each entry of these maps is an attribute of its own, with this before its name.
pub const MAPS: [(&str, &str); 5] = [
    ("", "software/components"),
    ("", "software/python/*/packages"),
    ("", "knobs"),
    ("NVreg_", "software/driver_parameters"),
    ("nccl.conf ", "software/nccl_conf"),
];

/// The first reports lack these fields, and in a later one they are null if they could not be read.
/// Such a report says nothing of the attributes in them.
pub const OPTIONAL: [&str; 5] = [
    "tuning",
    "gpus/*/ecc_enabled",
    "gpus/*/fabric/faults",
    "software/driver_parameters",
    "software/nccl_conf",
];
