//! The boot parameters that reserve huge pages, whose order gives them their meaning.

use super::bootloader::{BootWord, carry_parameter, is_acceptable, translation};
use super::draft::Draft;
use super::omission::OmissionKind;
use crate::config::cmdline::page_size;

const SIZE: &str = "hugepagesz";
const COUNT: &str = "hugepages";
const DEFAULT_SIZE: &str = "default_hugepagesz";
const ONE_POOL_A_SIZE: &str = "the kernel heeds only the first pool of each size";

/// Takes the sizes and their counts out of `words`.
pub(super) fn carry(words: &mut Vec<BootWord>, draft: &mut Draft) {
    if has_sizes(words, draft) {
        let pools = take_pools(words, draft);
        carry_pools(pools, draft);
    } else if let Some(first) = words.iter().position(|word| word.is_named(COUNT)) {
        for count in words.extract_if(first + 1.., |word| word.is_named(COUNT)) {
            draft.omit(&count.line, OmissionKind::Ignored, ONE_POOL_A_SIZE);
        }
    }
}

/// A `hugepages=` counts pages of the `hugepagesz=` before it, so the two stay or go together.
struct Reservation {
    size: BootWord,
    count: BootWord,
}

/// Whether a count would be of another size if it stood alone.
fn has_sizes(words: &[BootWord], draft: &Draft) -> bool {
    for word in words {
        if word.is_named(SIZE) {
            return true;
        }
        if word.is_named(DEFAULT_SIZE) {
            let alone = translation(DEFAULT_SIZE, std::slice::from_ref(word));
            if word.is_computed || draft.check(&alone).is_err() {
                return true;
            }
        }
    }
    false
}

fn take_pools(words: &mut Vec<BootWord>, draft: &mut Draft) -> Vec<Reservation> {
    // A count is of the default size if it comes first, or right after that size.
    let first_default = words.iter().find(|word| word.is_named(DEFAULT_SIZE));
    let mut default = first_default.map(as_size);
    let mut pools = vec![];
    let mut open = None;
    for word in std::mem::take(words) {
        if word.is_named(SIZE) {
            default = None;
            omit_unpaired(open.replace(word), draft);
        } else if !word.is_named(COUNT) {
            if word.is_named(DEFAULT_SIZE) {
                default = Some(as_size(&word));
            }
            words.push(word);
        } else if let Some(size) = open.take().or(default.take()) {
            pools.push(Reservation { size, count: word });
        } else {
            omit_unpaired(Some(word), draft);
        }
    }
    omit_unpaired(open, draft);
    pools
}

fn as_size(default: &BootWord) -> BootWord {
    let mut size = default.clone();
    size.line.value = format!("{SIZE}={}", default.value().unwrap_or_default());
    size
}

fn omit_unpaired(word: Option<BootWord>, draft: &mut Draft) {
    if let Some(word) = word {
        let reason = "a profile pairs each hugepagesz with one hugepages, and this is left alone";
        draft.omit(&word.line, OmissionKind::Unsupported, reason);
    }
}

fn carry_pools(pools: Vec<Reservation>, draft: &mut Draft) {
    let mut sizes: Vec<BootWord> = vec![];
    let mut counts = vec![];
    for Reservation { size, count } in pools {
        if sizes.iter().any(|earlier| is_same_size(earlier, &size)) {
            draft.omit(&size.line, OmissionKind::Ignored, ONE_POOL_A_SIZE);
            draft.omit(&count.line, OmissionKind::Ignored, ONE_POOL_A_SIZE);
        } else if size.value().is_none() || count.value().is_none() {
            omit_unpaired(Some(size), draft);
            omit_unpaired(Some(count), draft);
        } else if !is_acceptable(&size, draft) {
            omit_unpaired(Some(count), draft);
        } else if !is_acceptable(&count, draft) {
            omit_unpaired(Some(size), draft);
        } else {
            sizes.push(size);
            counts.push(count);
        }
    }
    carry_parameter(SIZE, &sizes, draft);
    carry_parameter(COUNT, &counts, draft);
}

fn is_same_size(one: &BootWord, other: &BootWord) -> bool {
    let bytes = one.value().and_then(page_size);
    bytes.is_some() && bytes == other.value().and_then(page_size)
}
