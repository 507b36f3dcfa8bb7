//! The kitchens' floor plans.

/// In a plan, `X` is a counter, `P` a pot, `O` onions, `D` dishes, `S` the serving hatch and `.`
/// the floor. Digits mark where the seats start.
pub(crate) const LAYOUTS: [&[&str]; 5] = [
    &["XXPXX", "O..2O", "X1..X", "XDXSX"],
    &["XXXXXXXXX", "O.XSXOX.S", "X...P.1.X", "X2..P...X", "XXXDXDXXX"],
    &["XXXPX", "X.1.P", "D2X.X", "O...X", "XOSXX"],
    &["XXXPX", "O.X1P", "O2X.X", "D.X.X", "XXXSX"],
    &["XXXPPXXX", "X..2...X", "D.XXXX.S", "X..1...X", "XXXOOXXX"],
];
/// The number of cells in the largest layout.
pub(super) const MAX_CELLS: usize = 45;
/// North, south, east and west, which are also the first four actions.
pub(super) const DIRECTIONS: std::ops::Range<usize> = 0..4;

/// Cells are numbered row by row from the top left.
pub(super) type Cell = usize;

/// The fixed content of a cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tile {
    Floor,
    Counter,
    Pot,
    Onions,
    Dishes,
    Hatch,
}

/// A floor plan, with its shortest paths computed in advance.
pub(super) struct Layout {
    pub(super) width: usize,
    pub(super) height: usize,
    pub(super) tiles: Vec<Tile>,
    pub(super) starts: [Cell; 2],
    /// From each floor cell and direction, the fewest actions to stand facing each cell.
    costs: Vec<[Option<u8>; MAX_CELLS]>,
}

impl Layout {
    pub(super) fn new(rows: &[&str]) -> Self {
        let marks = rows.concat().into_bytes();
        let tile = |mark: &u8| match mark {
            b'X' => Tile::Counter,
            b'P' => Tile::Pot,
            b'O' => Tile::Onions,
            b'D' => Tile::Dishes,
            b'S' => Tile::Hatch,
            _ => Tile::Floor,
        };
        let starts =
            [b'1', b'2'].map(|seat| marks.iter().position(|&mark| mark == seat).unwrap_or(0));
        let tiles = marks.iter().map(tile).collect();
        let mut layout =
            Self { width: rows[0].len(), height: rows.len(), tiles, starts, costs: Vec::new() };
        layout.costs =
            (0..marks.len() * 4).map(|stance| layout.costs_from(stance / 4, stance % 4)).collect();
        layout
    }

    pub(super) fn all(&self, tile: Tile) -> impl Iterator<Item = Cell> + Clone {
        (0..self.tiles.len()).filter(move |&cell| self.tiles[cell] == tile)
    }

    pub(super) fn coordinates(&self, cell: Cell) -> [usize; 2] {
        [cell % self.width, cell / self.width]
    }

    /// Returns the neighbour of a floor cell, which is never at the edge.
    pub(super) fn beside(&self, cell: Cell, direction: usize) -> Cell {
        [cell - self.width, cell + self.width, cell + 1, cell - 1][direction]
    }

    /// Returns where an action takes a cook whom nobody blocks.
    pub(super) fn after(&self, cell: Cell, action: usize) -> Cell {
        let ahead = DIRECTIONS.contains(&action).then(|| self.beside(cell, action));
        ahead.filter(|&ahead| self.tiles[ahead] == Tile::Floor).unwrap_or(cell)
    }

    /// Returns where two cooks end up. If they would meet or swap, neither moves.
    pub(super) fn after_both(&self, cells: [Cell; 2], actions: [usize; 2]) -> [Cell; 2] {
        let [first, second] = [0, 1].map(|seat| self.after(cells[seat], actions[seat]));
        if first == second || [second, first] == cells { cells } else { [first, second] }
    }

    /// Returns the fewest actions to stand facing `target`, or `None` if it is out of reach.
    pub(super) fn cost(&self, cell: Cell, facing: usize, target: Cell) -> Option<u8> {
        self.costs[4 * cell + facing][target]
    }

    fn costs_from(&self, cell: Cell, facing: usize) -> [Option<u8>; MAX_CELLS] {
        let mut costs = [None; MAX_CELLS];
        let mut stances =
            Vec::from_iter((self.tiles[cell] == Tile::Floor).then_some((cell, facing, 0)));
        let mut next = 0;
        while let Some(&(cell, facing, cost)) = stances.get(next) {
            costs[self.beside(cell, facing)].get_or_insert(cost);
            for direction in DIRECTIONS {
                let ahead = self.after(cell, direction);
                if !stances.iter().any(|known| (known.0, known.1) == (ahead, direction)) {
                    stances.push((ahead, direction, cost + 1));
                }
            }
            next += 1;
        }
        costs
    }
}
