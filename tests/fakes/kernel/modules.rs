//! modinfo, the options that modprobe passes, and initramfs-tools.
//!
//! A module's file is text, with these lines:
//!
//! - `parm NAME TYPE DEFAULT` is an option. Without a default, sysfs does not show it.
//! - `sysctl PATH VALUE` is a file that appears with the module.
//!
//! An image is the list of its paths, an empty line, and the text of its files from modprobe.d.

use std::fs;

use super::Kernel;

const OPTIONS: &str = "/etc/modprobe.d";

impl Kernel {
    pub fn modinfo(&self, field: &str, name: &str) -> Result<(), String> {
        let Some(path) = self.module_path(name) else {
            return Err(format!("modinfo: ERROR: Module {name} not found."));
        };
        for line in self.get(&path).lines() {
            if let ["parm", option, kind, ..] = words(line)[..] {
                match field {
                    "parmtype" => print!("{option}:{kind}\0"),
                    "parm" => print!("{option}: ({kind})\0"),
                    _ => panic!("the stand-in does not know the field {field}"),
                }
            }
        }
        Ok(())
    }

    /// What a module shows once it is loaded.
    pub fn initialise_module(&self, name: &str) {
        let path = self.module_path(name).expect("the module is installed");
        for line in self.get(&path).lines() {
            match words(line)[..] {
                ["parm", option, kind, default] => {
                    let value = self.last_option(name, option);
                    let shown = match (kind, value.as_deref().unwrap_or(default)) {
                        ("bool", "1") => "Y",
                        ("bool", "0") => "N",
                        (_, value) => value,
                    };
                    self.put(&format!("/sys/module/{name}/parameters/{option}"), shown);
                }
                ["sysctl", path, value] => self.put(path, value),
                _ => {}
            }
        }
    }

    pub fn lsinitramfs(&self, image: &str) -> Result<(), String> {
        if !self.file(image).is_file() {
            return Err(format!("cannot open {image}: No such file"));
        }
        for path in self.get(image).lines().take_while(|line| !line.is_empty()) {
            println!("{path}");
        }
        Ok(())
    }

    pub fn update_initramfs(&self, release: &str) -> Result<(), String> {
        if self.get("/etc/initramfs-tools/update-initramfs.conf") == "update_initramfs=no" {
            return Ok(());
        }
        let image = format!("/boot/initrd.img-{release}");
        if let Err(errno) = self.check_rejects(&image) {
            let why = errno.desc();
            return Err(format!(
                "{why}\nupdate-initramfs: failed for {image} with 1."
            ));
        }
        let mut paths = String::from("init\n");
        for module in self.get("/etc/initramfs-tools/modules").lines() {
            paths += &format!("usr/lib/modules/{release}/kernel/{module}.ko\n");
        }
        let mut texts = String::new();
        for path in self.option_files() {
            paths += &format!("{}\n", &path[1..]);
            texts += &format!("{}\n", self.get(&path));
        }
        self.put(&image, format!("{paths}\n{texts}").trim_end());
        Ok(())
    }

    fn module_path(&self, name: &str) -> Option<String> {
        let folder = format!("/lib/modules/{}", self.get("/proc/sys/kernel/osrelease"));
        let index = self.get(&format!("{folder}/modules.dep"));
        let mut paths = index.lines().map(|line| line.trim_end_matches(':'));
        let path = paths.find(|path| path.replace('-', "_").contains(&format!("/{name}.ko")))?;
        Some(format!("{folder}/{path}"))
    }

    fn last_option(&self, module: &str, option: &str) -> Option<String> {
        let mut last = None;
        for path in self.option_files() {
            for line in self.get(&path).lines() {
                let given = line.strip_prefix(&format!("options {module} "));
                for word in words(given.unwrap_or_default()) {
                    if let Some(value) = word.strip_prefix(&format!("{option}=")) {
                        last = Some(value.trim_matches('"').to_owned());
                    }
                }
            }
        }
        last
    }

    fn option_files(&self) -> Vec<String> {
        let mut paths = vec![];
        for entry in fs::read_dir(self.file(OPTIONS)).into_iter().flatten() {
            paths.push(format!(
                "{OPTIONS}/{}",
                entry.unwrap().file_name().display()
            ));
        }
        paths.retain(|path| path.ends_with(".conf"));
        paths.sort();
        paths
    }

    fn put(&self, path: &str, text: &str) {
        let file = self.file(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, format!("{text}\n")).unwrap();
    }
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}
