//! The widest ring of NVLinks through every GPU.

use schemars::JsonSchema;
use serde::Serialize;

/// Beyond this, trying every ring of a sparse fabric takes too long. No such machine has over 8.
const MAX_GPUS_FOR_RING_SEARCH: usize = 10;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Ring {
    pub order: Vec<usize>,
    pub links: usize,
}

/// How many GPUs one GPU reaches over at least `width` links each.
pub(super) fn neighbours(row: &[usize], width: usize) -> usize {
    row.iter().filter(|links| **links >= width).count()
}

pub(super) fn best_ring(links: &[Vec<usize>]) -> Option<Ring> {
    let gpus = links.len();
    if gpus <= 2 {
        return None;
    }
    let widest = links.iter().flatten().copied().max()?;
    for width in (1..=widest).rev() {
        let is_sparse = links.iter().any(|row| neighbours(row, width) + 1 != gpus);
        if is_sparse && gpus > MAX_GPUS_FOR_RING_SEARCH {
            continue;
        }
        let mut order = vec![0];
        if close_ring(links, width, &mut order) {
            return Some(Ring {
                order,
                links: width,
            });
        }
    }
    None
}

/// Extends `order`, by backtracking, to a ring with at least `width` links on every hop.
fn close_ring(links: &[Vec<usize>], width: usize, order: &mut Vec<usize>) -> bool {
    let links_from_last = &links[order[order.len() - 1]];
    if order.len() == links.len() {
        return links_from_last[0] >= width;
    }
    for (next, count) in links_from_last.iter().enumerate() {
        if *count < width || order.contains(&next) {
            continue;
        }
        order.push(next);
        if close_ring(links, width, order) {
            return true;
        }
        order.pop();
    }
    false
}
