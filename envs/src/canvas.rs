//! Flat shapes in a few colours, for the built-in environments' pictures.

use crate::Picture;

/// A point is measured in pixels right of and above the middle.
pub(crate) type Point = [f64; 2];
pub(crate) type Colour = [u8; 3];

const WIDTH: usize = 300;
const HEIGHT: usize = 200;
pub(crate) const PAPER: Colour = [250, 248, 242];
pub(crate) const INK: Colour = [52, 58, 70];
pub(crate) const BLUE: Colour = [58, 124, 196];
pub(crate) const ORANGE: Colour = [232, 134, 52];
pub(crate) const GREEN: Colour = [74, 160, 98];
pub(crate) const SAND: Colour = [208, 194, 164];

/// The pixels of one frame while it is drawn.
pub(crate) struct Canvas(Vec<Colour>);

impl Canvas {
    pub(crate) fn new() -> Self {
        Self(vec![PAPER; WIDTH * HEIGHT])
    }

    /// Paints the pixels whose centres are `inside`.
    pub(crate) fn fill(&mut self, colour: Colour, inside: impl Fn(Point) -> bool) {
        for (index, pixel) in self.0.iter_mut().enumerate() {
            let x = (index % WIDTH) as f64 - (WIDTH - 1) as f64 / 2.0;
            let y = (HEIGHT - 1) as f64 / 2.0 - (index / WIDTH) as f64;
            if inside([x, y]) {
                *pixel = colour;
            }
        }
    }

    pub(crate) fn disc(&mut self, colour: Colour, centre: Point, radius: f64) {
        self.fill_near(colour, centre, [radius; 2], |[x, y]| x * x + y * y <= radius * radius);
    }

    /// Paints a rectangle. `reach` is half its width and half its height.
    pub(crate) fn block(&mut self, colour: Colour, centre: Point, reach: Point) {
        self.fill_near(colour, centre, reach, |_| true);
    }

    /// Paints the pixels within `reach` of the centre whose offsets from it are `inside`.
    fn fill_near(
        &mut self,
        colour: Colour,
        centre: Point,
        reach: Point,
        inside: impl Fn(Point) -> bool,
    ) {
        let span = |middle: f64, reach: f64, size: usize| {
            let pixels =
                (middle - reach).ceil() as usize..size.min((middle + reach + 1.0) as usize);
            pixels.map(move |pixel| (pixel, pixel as f64 - middle))
        };
        for (row, below) in span((HEIGHT - 1) as f64 / 2.0 - centre[1], reach[1], HEIGHT) {
            for (column, right) in span((WIDTH - 1) as f64 / 2.0 + centre[0], reach[0], WIDTH) {
                if inside([right, -below]) {
                    self.0[row * WIDTH + column] = colour;
                }
            }
        }
    }

    /// Paints a line with round ends, at an angle anticlockwise from straight up, and returns its
    /// far end.
    pub(crate) fn rod(
        &mut self,
        colour: Colour,
        [x0, y0]: Point,
        angle: f64,
        length: f64,
        radius: f64,
    ) -> Point {
        let dx = -angle.sin();
        let dy = angle.cos();
        self.fill(colour, |[x, y]| {
            let along = ((x - x0) * dx + (y - y0) * dy).clamp(0.0, length);
            (x - x0 - along * dx).powi(2) + (y - y0 - along * dy).powi(2) <= radius.powi(2)
        });
        [x0 + length * dx, y0 + length * dy]
    }

    pub(crate) fn into_picture(self, seconds: f64) -> Picture {
        Picture { width: WIDTH, height: HEIGHT, rgb: self.0.into_flattened(), seconds }
    }
}
