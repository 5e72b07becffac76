//! Gives every loop one entry, by sending the ways into a loop that has several through a dispatch block.
//!
//! Taking strongly connected components apart level by level is quadratic in the depth of the nest. Instead,
//! one depth-first search finds all loops, innermost first (Havlak, 1997): when it leaves a block that has back
//! edges, it walks backwards from them and collapses what it reaches into that header. An edge is shown to those
//! walks only once the search leaves the nearest common ancestor of its ends (Ramalingam, 1999), so none is
//! walked twice. At that moment its target has been collapsed into exactly the loops that lack its source. If
//! there are any, the edge is a *side entry* of each.
//!
//! Loops are then repaired outermost first. One with side entries gets a dispatch block, which becomes its
//! header. A loop that is entered at the side from beyond the loop around it is *dissolved* into that one: its
//! header becomes one more target of the outer dispatch. An edge so passes one dispatch however deep it
//! goes. A loop with one entry is left alone wherever it lies, and a reducible function gets no dispatch at all.

use std::mem::take;

use smallvec::SmallVec;

use super::{Flow, FlowBlock, Route};
use crate::analysis::ControlFlow;
use crate::entity::{EntityVec, Span};
use crate::ir::{Block, Function};
use crate::steps::step;

const NONE: u32 = u32::MAX;

pub(crate) fn merge_entries(function: &impl ControlFlow) -> Flow {
    let mut flow = Flow::copy_of(function);
    let loops = Loops::find(&flow);
    if !loops.side_entries.is_empty() {
        Repair::new(&mut flow, &loops).run();
    }
    flow
}

#[derive(Clone, Copy)]
struct Edge {
    from: Block,
    /// Its index in [`Flow::routes`].
    route: u32,
}

#[derive(Clone)]
struct Vertex {
    preorder: u32,
    is_finished: bool,
    /// The header of the innermost loop around the block, itself aside.
    enclosing: Option<Block>,
    /// The union-find link towards the outermost loop found so far.
    collapsed_into: Option<Block>,
    /// Of a header, the preorder number of the outermost loop that one of its side entries enters.
    outermost_entered: u32,
    /// The other edges whose ends have this block as their nearest common ancestor.
    hidden_edges: SmallVec<[Edge; 2]>,
    back_edges: SmallVec<[Edge; 2]>,
    /// The edges that have been shown, into the block or into the loop that it heads.
    entries: SmallVec<[Edge; 2]>,
}

struct Loops {
    vertices: EntityVec<Block, Vertex>,
    postorder: Vec<Block>,
    /// Each with the header of the outermost loop that it enters.
    side_entries: Vec<(Edge, Block)>,
}

impl Loops {
    fn find(flow: &Flow) -> Self {
        let unseen = Vertex {
            preorder: NONE,
            is_finished: false,
            enclosing: None,
            collapsed_into: None,
            outermost_entered: NONE,
            hidden_edges: SmallVec::new(),
            back_edges: SmallVec::new(),
            entries: SmallVec::new(),
        };
        let vertices = EntityVec::filled(flow.block_count(), unseen);
        let mut loops = Self { vertices, postorder: Vec::new(), side_entries: Vec::new() };
        loops.search(flow);
        loops
    }

    fn search(&mut self, flow: &Flow) {
        let mut path = vec![(Function::ENTRY, flow.blocks[Function::ENTRY].routes.range())];
        self.vertices[Function::ENTRY].preorder = 0;
        let mut seen = 1;
        while let Some((block, routes)) = path.last_mut() {
            step();
            let from = *block;
            let Some(route) = routes.next() else {
                self.finish(from, flow);
                path.pop();
                continue;
            };
            let (edge, target) = (Edge { from, route: route as u32 }, flow.routes[route].target);
            let Vertex { preorder, is_finished, .. } = self.vertices[target];
            if preorder == NONE {
                self.vertices[target].preorder = seen;
                seen += 1;
                self.vertices[from].hidden_edges.push(edge);
                path.push((target, flow.blocks[target].routes.range()));
            } else if is_finished {
                let common =
                    path.partition_point(|&(ancestor, _)| self.vertices[ancestor].preorder < preorder);
                self.vertices[path[common - 1].0].hidden_edges.push(edge);
            } else {
                self.vertices[target].back_edges.push(edge);
            }
        }
    }

    fn finish(&mut self, block: Block, flow: &Flow) {
        for edge in take(&mut self.vertices[block].hidden_edges) {
            let target = flow.routes[edge.route as usize].target;
            let entered = self.outermost_loop(target);
            self.vertices[entered].entries.push(edge);
            if let Some(innermost) = self.vertices[target].enclosing {
                self.note_side_entry(innermost, self.vertices[entered].preorder);
                self.side_entries.push((edge, entered));
            }
        }
        let mut waiting = self.vertices[block].back_edges.clone();
        while let Some(edge) = waiting.pop() {
            let member = self.outermost_loop(edge.from);
            if member != block {
                let vertex = &mut self.vertices[member];
                (vertex.enclosing, vertex.collapsed_into) = (Some(block), Some(block));
                waiting.extend(take(&mut vertex.entries));
            }
        }
        self.vertices[block].is_finished = true;
        self.postorder.push(block);
        if block == Function::ENTRY {
            self.spread_side_entries();
        }
    }

    fn outermost_loop(&mut self, block: Block) -> Block {
        let mut root = block;
        while let Some(outer) = self.vertices[root].collapsed_into {
            step();
            root = outer;
        }
        let mut link = block;
        while let Some(outer) = &mut self.vertices[link].collapsed_into {
            link = std::mem::replace(outer, root);
        }
        root
    }

    fn note_side_entry(&mut self, header: Block, outermost: u32) {
        let known = &mut self.vertices[header].outermost_entered;
        *known = outermost.min(*known);
    }

    /// So far only the innermost loop knows of a side entry. This tells the others that it passes.
    fn spread_side_entries(&mut self) {
        for index in 0..self.postorder.len() {
            let header = self.postorder[index];
            if let Some(outer) = self.dissolved_into(header) {
                self.note_side_entry(outer, self.vertices[header].outermost_entered);
            }
        }
    }

    fn dissolved_into(&self, header: Block) -> Option<Block> {
        let vertex = &self.vertices[header];
        vertex.enclosing.filter(|_| vertex.outermost_entered < vertex.preorder)
    }

    fn needs_dispatch(&self, header: Block) -> bool {
        self.vertices[header].outermost_entered == self.vertices[header].preorder
    }
}

struct Repair<'a> {
    flow: &'a mut Flow,
    loops: &'a Loops,
    /// By header, the dispatch block of its loop, or of the one into which that is dissolved.
    dispatches: EntityVec<Block, Option<Block>>,
    /// By block, its label in the dispatch of a loop around it.
    labels: EntityVec<Block, Option<u32>>,
    /// The edges of each dispatch block. The first goes to the loop's former header.
    tables: Vec<Vec<Route>>,
}

impl<'a> Repair<'a> {
    fn new(flow: &'a mut Flow, loops: &'a Loops) -> Self {
        let (dispatches, labels) =
            (EntityVec::filled(flow.own_blocks, None), EntityVec::filled(flow.own_blocks, None));
        Self { flow, loops, dispatches, labels, tables: Vec::new() }
    }

    fn run(mut self) {
        let loops = self.loops;
        for &header in loops.postorder.iter().rev() {
            if loops.needs_dispatch(header) {
                self.dispatches[header] = Some(Block((self.flow.own_blocks + self.tables.len()) as u32));
                self.tables.push(vec![Route { target: header, label: None }]);
            } else if let Some(outer) = loops.dissolved_into(header) {
                self.dispatches[header] = self.dispatches[outer];
            }
        }
        for &(edge, entered) in loops.side_entries.iter().filter(|it| loops.needs_dispatch(it.1)) {
            self.divert(edge, entered);
        }
        for &header in loops.postorder.iter().filter(|&&header| loops.dissolved_into(header).is_some()) {
            loops.vertices[header].back_edges.iter().for_each(|&edge| self.divert(edge, header));
        }
        for index in 0..self.flow.routes.len() {
            if self.flow.routes[index].label.is_none() {
                self.flow.routes[index] = self.route_to(self.flow.routes[index].target);
            }
        }
        for table in self.tables {
            let ends_with_branch = table.len() == 2;
            let routes = Span::append(&mut self.flow.routes, table);
            self.flow.blocks.push(FlowBlock { routes, is_cold: false, ends_with_branch });
        }
    }

    /// Sends an edge through the dispatch that serves a header.
    fn divert(&mut self, edge: Edge, header: Block) {
        step();
        let dispatch = self.dispatches[header].expect("a loop with a side entry has a dispatch");
        let target = self.flow.routes[edge.route as usize].target;
        let onward = self.route_to(target);
        let table = &mut self.tables[dispatch.0 as usize - self.flow.own_blocks];
        let label = *self.labels[target].get_or_insert_with(|| {
            table.push(onward);
            table.len() as u32 - 1
        });
        self.flow.routes[edge.route as usize] = Route { target: dispatch, label: Some(label) };
    }

    /// A header that has given its place to a dispatch block is reached through that.
    fn route_to(&self, target: Block) -> Route {
        match self.dispatches[target].filter(|_| self.loops.needs_dispatch(target)) {
            Some(dispatch) => Route { target: dispatch, label: Some(0) },
            None => Route { target, label: None },
        }
    }
}
