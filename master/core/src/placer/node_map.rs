//! A value for each of some nodes, found as fast as in a vector. Ids are never reused, so those that have been
//! forgotten must take no room.

use allot_common::ids::NodeId;

use super::node_set::ones;

const PAGE: usize = 64;

#[derive(Debug)]
struct Page<T> {
    /// A bit for each value that is there.
    used: u64,
    values: [Option<T>; PAGE],
}

#[derive(Debug)]
pub(super) struct NodeMap<T> {
    /// No page is empty.
    pages: Vec<Option<Box<Page<T>>>>,
    len: u32,
}

impl<T> Default for NodeMap<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), len: 0 }
    }
}

impl<T> NodeMap<T> {
    pub(super) fn get(&self, node: NodeId) -> Option<&T> {
        self.pages.get(node.0 as usize / PAGE)?.as_ref()?.values[node.0 as usize % PAGE].as_ref()
    }

    pub(super) fn get_mut(&mut self, node: NodeId) -> Option<&mut T> {
        self.pages.get_mut(node.0 as usize / PAGE)?.as_mut()?.values[node.0 as usize % PAGE].as_mut()
    }

    pub(super) fn insert(&mut self, node: NodeId, value: T) -> Option<T> {
        let page = node.0 as usize / PAGE;
        if self.pages.len() <= page {
            self.pages.resize_with(page + 1, || None);
        }
        let page =
            self.pages[page].get_or_insert_with(|| Box::new(Page { used: 0, values: std::array::from_fn(|_| None) }));
        page.used |= 1 << (node.0 as usize % PAGE);
        let before = page.values[node.0 as usize % PAGE].replace(value);
        self.len += u32::from(before.is_none());
        before
    }

    pub(super) fn remove(&mut self, node: NodeId) -> Option<T> {
        let page = self.pages.get_mut(node.0 as usize / PAGE)?;
        let value = page.as_mut()?.values[node.0 as usize % PAGE].take()?;
        page.take_if(|page| {
            page.used &= !(1 << (node.0 as usize % PAGE));
            page.used == 0
        });
        self.len -= 1;
        Some(value)
    }

    pub(super) fn len(&self) -> u32 {
        self.len
    }

    /// In the order of ids.
    pub(super) fn iter(&self) -> impl Iterator<Item = (NodeId, &T)> + Clone {
        let pages =
            (0_usize..).step_by(PAGE).zip(&self.pages).filter_map(|(first, page)| Some((first, page.as_ref()?)));
        let values = pages.flat_map(|(first, page)| ones(page.used).map(move |at| (first + at, &page.values[at])));
        values.filter_map(|(node, value)| Some((NodeId(node as u32), value.as_ref()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_go_with_their_last_node() {
        let mut map = NodeMap::default();
        (0..1000).for_each(|node| _ = map.insert(NodeId(node), node));
        (0..1000).filter(|node| node % 500 != 7).for_each(|node| assert_eq!(map.remove(NodeId(node)), Some(node)));
        assert_eq!(map.iter().collect::<Vec<_>>(), [(NodeId(7), &7), (NodeId(507), &507)]);
        assert_eq!((map.len(), map.pages.iter().flatten().count(), map.get(NodeId(8))), (2, 2, None));
    }
}
