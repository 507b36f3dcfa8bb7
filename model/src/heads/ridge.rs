//! Ridge regression, the correlations of its residuals, and whitening, solved exactly on the host.

use understudy_common::Column;

/// The penalty on squared weights, for each row. Inputs are standardised, so one value suits all.
const PENALTY: f64 = 1e-3;
/// This addition to the diagonal keeps a matrix of correlations positive definite.
const JITTER: f64 = 1e-4;
/// Whitening adds this to every variance, so that it barely magnifies what hardly varies.
const VARIANCE_FLOOR: f64 = 0.05;

/// A linear map from inputs to targets, and the size of what it leaves unexplained.
pub(super) struct Regression {
    /// `[inputs, targets]`
    pub(super) weights: Vec<f32>,
    pub(super) intercepts: Vec<f32>,
    /// The covariance of the targets' residuals.
    pub(super) covariance: Vec<Vec<f64>>,
}

impl Regression {
    /// The standard deviation of each target's residual.
    pub(super) fn deviations(&self) -> impl Iterator<Item = f32> {
        self.covariance.iter().enumerate().map(|(index, row)| row[index].sqrt() as f32)
    }
}

/// Fits `targets` to the first `used` columns of `inputs`. The other columns get weights of 0.
pub(super) fn regress(inputs: &Column, used: usize, targets: &Column) -> Regression {
    let rows = inputs.rows();
    let outputs = targets.width();
    let size = used + 1;
    let regressors = |row: usize| {
        let values = inputs.row::<f32>(row)[..used].iter().map(|&value| f64::from(value));
        Vec::from_iter(values.chain([1.0]))
    };

    // The normal equations have their right-hand sides beside them, one for each target.
    let mut system = vec![vec![0.0; size + outputs]; size];
    for row in 0..rows {
        let mut terms = regressors(row);
        terms.extend(targets.row::<f32>(row).iter().map(|&target| f64::from(target)));
        for (equation, &factor) in system.iter_mut().zip(&terms) {
            add_multiple(equation, factor, &terms);
        }
    }
    (0..used).for_each(|index| system[index][index] += PENALTY * rows as f64);
    eliminate(&mut system);

    let mut covariance = vec![vec![0.0; outputs]; outputs];
    for row in 0..rows {
        let mut residuals = Vec::from_iter(targets.row::<f32>(row).iter().map(|&y| f64::from(y)));
        for (solved, value) in system.iter().zip(regressors(row)) {
            add_multiple(&mut residuals, -value, &solved[size..]);
        }
        for (sums, residual) in covariance.iter_mut().zip(&residuals) {
            add_multiple(sums, residual / rows as f64, &residuals);
        }
    }
    let mut solution = system.iter().flat_map(|solved| &solved[size..]).map(|&value| value as f32);
    let mut weights = Vec::from_iter(solution.by_ref().take(used * outputs));
    weights.resize(inputs.width() * outputs, 0.0);
    Regression { weights, intercepts: solution.collect(), covariance }
}

/// The upper Cholesky factor U, row by row, of the covariance of values that are divided by
/// `spreads`. A row of standard normal numbers times U has that covariance.
pub(super) fn correlation_factor(covariance: &[Vec<f64>], spreads: &[f32]) -> Vec<f32> {
    let mut rest = covariance.to_vec();
    for (index, row) in rest.iter_mut().enumerate() {
        let pairs = row.iter_mut().zip(spreads);
        pairs.for_each(|(value, &spread)| *value /= f64::from(spreads[index]) * f64::from(spread));
        row[index] += JITTER;
    }
    cholesky(rest).into_iter().flatten().map(|value| value as f32).collect()
}

/// The matrix, row by row, that decorrelates the columns of `inputs` and evens out their variances.
/// It is the inverse of the Cholesky factor of their covariance.
pub(super) fn whitening(inputs: &Column) -> Vec<f32> {
    let size = inputs.width();
    let mut covariance = regress(inputs, 0, inputs).covariance;
    (0..size).for_each(|index| covariance[index][index] += VARIANCE_FLOOR);
    let mut system = cholesky(covariance);
    for (index, row) in system.iter_mut().enumerate() {
        row.extend((0..size).map(|column| f64::from(column == index)));
    }
    eliminate(&mut system);
    system.iter().flat_map(|solved| &solved[size..]).map(|&value| value as f32).collect()
}

/// The upper triangular U for which UᵀU is the given positive definite matrix.
fn cholesky(mut rest: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    let mut factor = Vec::new();
    for index in 0..rest.len() {
        let root = rest[index][index].max(JITTER).sqrt();
        let mut row = Vec::from_iter(rest[index].iter().map(|value| value / root));
        row[..index].fill(0.0);
        rest.iter_mut().zip(&row).for_each(|(later, value)| add_multiple(later, -value, &row));
        factor.push(row);
    }
    factor
}

fn add_multiple(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// Gauss-Jordan elimination, without the pivoting that no positive definite matrix or its factor needs.
fn eliminate(system: &mut [Vec<f64>]) {
    for index in 0..system.len() {
        let pivot = Vec::from_iter(system[index].iter().map(|value| value / system[index][index]));
        for equation in system.iter_mut() {
            let factor = equation[index];
            add_multiple(equation, -factor, &pivot);
        }
        system[index] = pivot;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first target is 2x + 3 and the second is x·y, on the corners of a square. The third input
    /// is constant, and the fourth is not used.
    #[test]
    fn a_line_is_recovered_and_the_rest_is_left_as_a_residual() {
        let corners = [[1f32, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]];
        let inputs =
            Column::new(4, corners.iter().flat_map(|&[x, y]| [x, y, 0.0, x * y]).collect());
        let targets = corners.iter().flat_map(|&[x, y]| [2.0 * x + 3.0, x * y]).collect();
        let found = regress(&inputs, 3, &Column::new(2, targets));
        let cases = [
            (found.deviations().collect(), vec![0.002 / 1.001, 1.0]),
            (found.weights, vec![2.0 / 1.001, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]),
            (found.intercepts, vec![3.0, 0.0]),
        ];
        for (found, expected) in cases {
            assert_eq!(found.len(), expected.len());
            assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
        }
    }

    /// With the floor, the covariance is [[4, 2], [2, 5]], whose factor is [[2, 1], [0, 2]].
    #[test]
    fn whitening_has_its_known_values() {
        let x = (4.0 - VARIANCE_FLOOR).sqrt();
        let shared = 2.0 / x;
        let own = (5.0 - VARIANCE_FLOOR - shared * shared).sqrt();
        let rows = [[x, shared + own], [x, shared - own], [-x, own - shared], [-x, -own - shared]];
        let values = rows.as_flattened().iter().map(|&value| value as f32);
        let found = whitening(&Column::new(2, values.collect()));
        assert_eq!(found.len(), 4);
        assert!(
            found.iter().zip([0.5, -0.25, 0.0, 0.5]).all(|(a, b)| (a - b).abs() < 1e-5),
            "{found:?}"
        );
    }

    #[test]
    fn the_factor_of_a_correlation_has_its_known_values() {
        let found = correlation_factor(&[vec![4.0, 3.6], vec![3.6, 9.0]], &[2.0, 3.0]);
        assert!(
            found.iter().zip([1.0, 0.6, 0.0, 0.8]).all(|(a, b)| (a - b).abs() < 1e-3),
            "{found:?}"
        );
    }
}
