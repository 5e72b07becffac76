use super::*;
use crate::analysis::{Dominators, Predecessors};
use crate::ir::random::{Choices, Seeded};
use crate::ir::{Builder, Function, Signature, Type};

/// By block, its successors.
pub(crate) type Graph = Vec<Vec<u32>>;

/// A function in which each block passes a changed number to the next.
pub(crate) fn function_of(graph: &Graph) -> Function {
    let mut b = Builder::new("graph", Signature::new(&[Type::I32], &[Type::I32]));
    let blocks: Vec<_> = (1..graph.len()).map(|_| b.block()).collect();
    let params = blocks.iter().map(|&block| b.block_param(block, Type::I32));
    let params: Vec<_> = params.collect();
    for ((block, targets), param) in (0..).zip(graph).zip([b.param(0)].into_iter().chain(params)) {
        b.switch_to(Block(block));
        let next = [b.mul(param, b.param(0))];
        let edges: Vec<_> = targets.iter().map(|&target| (Block(target), &next).into()).collect();
        match edges[..] {
            [] => b.ret(&next),
            [only] => b.jump(only),
            [first, second] => b.branch(param, first, second),
            [default, ..] => {
                b.switch(param, default, &(0..).zip(edges[1..].iter().copied()).collect::<Vec<_>>())
            }
        }
    }
    b.finish().unwrap()
}

type Shape = fn(u32) -> Graph;

/// Graphs of any size that are hard in one way each.
pub(crate) const SHAPES: [(&str, Shape); 7] = [
    ("a chain with exits", |n| chain(n, |at| vec![at + 1, n])),
    ("overlapping branches", |n| chain(n, |at| vec![at + 1, (at + n / 2).min(n)])),
    ("nested loops", |n| chain(n, |at| if at <= n / 2 { vec![at + 1] } else { vec![at + 1, n - at] })),
    ("a row of loops with two entries", |n| {
        chain(n, |at| if at % 2 == 0 { vec![at + 1, (at + 2).min(n), at.max(2) - 1] } else { vec![at + 1] })
    }),
    ("a nest that is entered at every level", |n| {
        chain(n, |at| match at {
            0 => (1..n).collect(),
            _ if at <= n / 2 => vec![at + 1],
            _ => vec![at + 1, n - at],
        })
    }),
    ("a nest in which each level enters the next at its side", |n| {
        chain(n, |at| if at <= n / 2 { vec![at + 1, n - at - 1] } else { vec![at + 1, n - at] })
    }),
    ("a ladder", |n| chain(n, |at| if at == 0 { vec![1, n - 1] } else { vec![at + 1, at.max(2) - 1] })),
];

/// Block `last` returns.
fn chain(last: u32, successors: impl Fn(u32) -> Vec<u32>) -> Graph {
    (0..last).map(successors).chain([Vec::new()]).collect()
}

/// By the definition: without the edges to a dominator, no cycle is left.
fn is_reducible(flow: &impl ControlFlow) -> bool {
    let dominators = Dominators::new(flow, &Predecessors::new(flow));
    let mut left: Vec<_> =
        (0..flow.block_count()).map(Block::new).filter(|&it| dominators.is_reachable(it)).collect();
    let is_last = |block: Block, left: &[Block]| {
        flow.successors(block).all(|target| dominators.dominates(target, block) || !left.contains(&target))
    };
    while let Some(index) = left.iter().position(|&block| is_last(block, &left)) {
        left.swap_remove(index);
    }
    left.is_empty()
}

/// Follows an edge through the markers as a machine would, and gives the block of the function that runs next.
fn follow(flow: &Flow, nesting: &Nesting, mut block: Block, mut edge: usize) -> Block {
    let markers = &nesting.markers;
    let change = |marker: &Marker| match marker {
        Marker::Block | Marker::Loop => 1,
        Marker::End => -1,
        Marker::Code(_) => 0,
    };
    for _ in 0..3 {
        let mut at = markers.iter().position(|&marker| marker == Marker::Code(block)).unwrap();
        if let Some(depth) = nesting.depths(flow, block)[edge] {
            let between = |from: usize, to: usize| markers[from..=to].iter().map(change).sum::<i64>();
            let start = (0..at).rev().find(|&start| between(start, at) == i64::from(depth) + 1).unwrap();
            at = match markers[start] {
                Marker::Loop => start,
                _ => (at..markers.len()).find(|&end| between(start, end) == 0).unwrap(),
            };
        }
        let code = |marker: &Marker| if let Marker::Code(next) = *marker { Some(next) } else { None };
        let next = markers[at + 1..].iter().find_map(code).unwrap();
        if !flow.is_dispatch(next) {
            return next;
        }
        (block, edge) = (next, flow.route(block, edge).label.unwrap() as usize);
    }
    panic!("an edge passes more than two dispatch blocks");
}

/// Tells whether the function needed a dispatch.
fn check(graph: &Graph) -> bool {
    let function = function_of(graph);
    let flow = merge_entries(&function);
    assert!(is_reducible(&flow), "{graph:?}");
    assert_eq!(flow.has_dispatch(), !is_reducible(&function), "{graph:?}");

    let layout = sort_blocks(&flow);
    let dominators = Dominators::new(&flow, &Predecessors::new(&flow));
    for (start, &header) in layout.blocks().iter().enumerate() {
        let members = &layout.blocks()[start..layout.loop_end(header).unwrap_or(start)];
        assert!(members.iter().all(|&member| dominators.dominates(header, member)), "{graph:?}");
    }

    let nesting = place_markers(&flow, &layout);
    let reachable = Dominators::new(&function, &Predecessors::new(&function));
    for block in function.blocks() {
        let copies = nesting.markers.iter().filter(|&&marker| marker == Marker::Code(block)).count();
        assert_eq!(copies, usize::from(reachable.is_reachable(block)), "{graph:?}");
        for (edge, target) in function.successors(block).enumerate().filter(|_| copies == 1) {
            assert_eq!(follow(&flow, &nesting, block, edge), target, "{block} of {graph:?}");
        }
    }
    flow.has_dispatch()
}

#[test]
fn every_edge_of_a_random_graph_arrives() {
    let choices: &mut dyn Choices = &mut Seeded::new(0);
    let mut random_graph = || {
        let (last, degree) = (1 + choices.up_to(20), 1 + choices.up_to(2));
        let mut targets = |at: u64| -> Vec<_> {
            let onward = (at < last && choices.up_to(7) != 0).then_some(at + 1);
            let others = (0..choices.up_to(degree)).map(|_| 1 + choices.up_to(last - 1));
            others.chain(onward).map(|target| target as u32).collect()
        };
        (0..=last).map(&mut targets).collect()
    };
    let irreducible = (0..3000).filter(|_| check(&random_graph())).count();
    assert!((500..2500).contains(&irreducible), "{irreducible} are irreducible");
}

#[test]
fn every_edge_of_a_hard_shape_arrives() {
    let needs_dispatch = SHAPES.map(|(_, shape)| check(&shape(30)));
    assert_eq!(needs_dispatch, [false, false, false, true, true, true, true]);
}

#[test]
fn a_loop_with_one_entry_keeps_its_back_edge_inside_one_with_two() {
    let flow = merge_entries(&function_of(&vec![vec![1, 2], vec![2], vec![3], vec![3, 1]]));
    assert_eq!(
        flow.to_string(),
        "b0 -> b4(label 0) b4(label 1)\nb1 -> b2\nb2 -> b3\nb3 -> b3 b4(label 0)\ndispatch b4 -> b1 b2\n"
    );
}
