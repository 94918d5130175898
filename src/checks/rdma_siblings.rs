//! Which RDMA cards should be alike. Nothing says how a machine was meant to be cabled, so a port
//! can only be held against the same port of its siblings.

use crate::machine::inventory::{Inventory, RdmaPort};

/// The ports of one card that have one link layer.
pub(super) struct RdmaCard<'a> {
    pub ports: Vec<&'a RdmaPort>,
    /// Of any link layer.
    all_ports: usize,
}

impl RdmaCard<'_> {
    pub fn ports_up(&self) -> usize {
        self.ports.iter().filter(|port| port.active).count()
    }

    fn is_like(&self, other: &Self) -> bool {
        is_same_kind(self.ports[0], other.ports[0])
    }
}

/// Cards of one model and link layer. Never empty.
pub(super) struct Siblings<'a> {
    pub cards: Vec<RdmaCard<'a>>,
}

impl<'a> Siblings<'a> {
    /// The first are the rails: the kind that there are most cards of.
    pub fn of(machine: &'a Inventory) -> Vec<Self> {
        let mut kinds: Vec<Self> = vec![];
        for card in cards(&RdmaPort::counted(&machine.rdma)) {
            match kinds.iter_mut().find(|kind| kind.cards[0].is_like(&card)) {
                Some(kind) => kind.cards.push(card),
                None => kinds.push(Self { cards: vec![card] }),
            }
        }
        let mut storage = vec![];
        for kind in &mut kinds {
            storage.extend(kind.take_storage_cards(machine.gpus.len()));
        }
        kinds.extend(storage);
        kinds.sort_by_key(|kind| std::cmp::Reverse((kind.cards.len(), kind.cards_up())));
        kinds
    }

    /// A DGX H100 has a one-port card for each GPU, and two-port cards of that model for storage.
    fn take_storage_cards(&mut self, gpus: usize) -> Option<Self> {
        let single = self.cards.iter().filter(|card| card.all_ports == 1).count();
        if single < gpus.max(2) || single == self.cards.len() {
            return None;
        }
        let dual = self.cards.extract_if(.., |card| card.all_ports > 1);
        Some(Self {
            cards: dual.collect(),
        })
    }

    pub fn ports(&self) -> impl Iterator<Item = &'a RdmaPort> {
        self.cards.iter().flat_map(|card| &card.ports).copied()
    }

    pub fn cards_up(&self) -> usize {
        self.cards.iter().filter(|card| card.ports_up() > 0).count()
    }

    /// How many ports are up on most of the cards that are in use. A tie gives the lower.
    pub fn usual_ports_up(&self) -> usize {
        let mut counts: Vec<usize> = self.cards.iter().map(RdmaCard::ports_up).collect();
        counts.retain(|count| *count > 0);
        counts.sort_unstable();
        counts
            .get(counts.len().saturating_sub(1) / 2)
            .copied()
            .unwrap_or(0)
    }

    /// The ports that are up in the same place on their cards as `port` is on its own.
    pub fn counterparts(&self, port: &RdmaPort) -> Vec<&'a RdmaPort> {
        self.ports()
            .filter(|other| other.active)
            .filter(|other| other.function() == port.function() && other.port == port.port)
            .collect()
    }
}

fn is_same_kind(a: &RdmaPort, b: &RdmaPort) -> bool {
    a.model == b.model && a.link_layer == b.link_layer
}

fn cards<'a>(ports: &[&'a RdmaPort]) -> Vec<RdmaCard<'a>> {
    let mut cards: Vec<RdmaCard> = vec![];
    for &port in ports {
        let known = cards
            .iter_mut()
            .find(|card| card.ports[0].card() == port.card() && is_same_kind(card.ports[0], port));
        if let Some(card) = known {
            card.ports.push(port);
            continue;
        }
        let on_card = ports.iter().filter(|other| other.card() == port.card());
        cards.push(RdmaCard {
            ports: vec![port],
            all_ports: on_card.count(),
        });
    }
    cards
}
