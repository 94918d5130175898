//! enroot's `environ.d`, in which the only expansion is `${NAME}`, from the caller's environment.
//!
//! enroot then strips the blanks that begin a line, and drops what is not `NAME=value`. The last
//! line for a name wins. So `${NAME} NAME=value` counts only while the caller's NAME is empty.

/// Lines that give `name` the caller's value for it, else that for an alias, else `value`.
pub fn default_lines(name: &str, aliases: &[&str], value: &str) -> String {
    let mut unless_set = format!("${{{name}}}");
    let mut lines = format!("{name}={unless_set}\n");
    for alias in aliases {
        lines += &format!("{unless_set} {name}=${{{alias}}}\n");
        unless_set += &format!("${{{alias}}}");
    }
    lines + &format!("{unless_set} {name}={value}\n")
}

/// What stands before a line's `=`, as a caller gets it who has set nothing.
pub fn name_by_default(written: &str) -> &str {
    let mut name = written;
    while let Some(reference) = name.strip_prefix("${")
        && let Some((_, rest)) = reference.split_once('}')
    {
        name = rest.trim_start();
    }
    name
}
