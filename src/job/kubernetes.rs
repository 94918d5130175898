//! A job's needs as parts of a pod's manifest.

use super::Container;
use crate::error::Invalid;

impl Container {
    pub fn for_kubernetes(&self) -> Result<String, Invalid> {
        if self.defaults.is_empty() {
            return Ok("env: []\n".to_owned());
        }
        let mut text = "env:\n".to_owned();
        for (name, value) in &self.defaults {
            text += &format!("  - name: {}\n", yaml_string(name));
            // In a variable's value, Kubernetes expands `$(NAME)`, and reads `$$` as `$`.
            text += &format!("    value: {}\n", yaml_string(&value.replace('$', "$$")));
        }
        if !self.files.is_empty() {
            text += &self.volumes()?;
        }
        Ok(text)
    }

    fn volumes(&self) -> Result<String, Invalid> {
        let mut mounts = "volumeMounts:\n".to_owned();
        let mut volumes =
            "# All above goes into the container, and this into the pod's spec.\nvolumes:\n"
                .to_owned();
        for (variable, path) in &self.files {
            if !path.starts_with('/') || path.contains(':') || path.contains("/../") {
                return Err(Invalid::new(
                    format!("a pod cannot mount the path {path}"),
                    format!("give {variable} a full path without a colon or `..`"),
                ));
            }
            let name = variable.to_lowercase().replace('_', "-");
            let path = yaml_string(path);
            mounts += &format!("  - name: {name}\n    mountPath: {path}\n    readOnly: true\n");
            // With this type, a node that lacks the file does not start the pod.
            volumes += &format!("  - name: {name}\n    hostPath:\n");
            volumes += &format!("      path: {path}\n      type: File\n");
        }
        Ok(mounts + &volumes)
    }

    pub fn pod_network_warning(&self) -> Option<String> {
        let interfaces = self.hosts_interfaces()?;
        Some(format!(
            "NCCL_SOCKET_IFNAME names {interfaces} of the host; \
             give the pod `hostNetwork: true`, or leave that variable out"
        ))
    }
}

/// A JSON string is a YAML string.
fn yaml_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
