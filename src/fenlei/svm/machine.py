"""What SVC and SVR share: the kernel, the choice of solver, and the fitted expansion."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import scipy.sparse

from fenlei.base.context import FitContext
from fenlei.base.estimator import Estimator
from fenlei.base.parameters import Between, Count, NonNegative, Positive, fitted
from fenlei.base.sample import Sample
from fenlei.records import require, require_array, require_indices
from fenlei.svm.expansion import MOST_DEGREE, Expansion, KernelFormula, callable_gram, precomputed_gram
from fenlei.svm.gram import FormulaGram, Gram
from fenlei.svm.layout import Layout
from fenlei.svm.long_fit import shown_if_long
from fenlei.svm.nystroem import solve_on_landmarks
from fenlei.svm.problem import Problem, Solution, warn_unless_converged
from fenlei.svm.small import solve_small
from fenlei.svm.smo import Smo
from fenlei.table.cells import Kind
from fenlei.table.kept_rows import KeptRows
from fenlei.table.matrix import Matrix, MatrixRecipe, moments
from fenlei.table.typed import Table, read_only

_MOST_NEWTON_STEPS = 1000
_NOT_SQUARE = "a precomputed kernel must be a square matrix of numbers, with a column for each training row"


def _scaled_gamma(recipe: MatrixRecipe, matrix: Matrix, repeats: np.ndarray, standardize: bool, threads: int) -> float:
    """1 / (columns · variance of all cells), as if the columns had been centred only by `standardize`."""
    means, deviations, _ = moments(read_only(matrix.dense), repeats, threads)
    if not standardize:
        means[: len(recipe.centers)] += recipe.centers
    sparse_sum = sparse_squares = 0.0
    if (sparse := matrix.sparse) is not None:
        weighted = np.repeat(repeats / repeats.sum(), np.diff(sparse.indptr)) * sparse.data
        sparse_sum, sparse_squares = weighted.sum(), (weighted * sparse.data).sum()
    mean = (means.sum() + sparse_sum) / max(recipe.width, 1)
    spread = (deviations**2 + (means - mean) ** 2).sum()
    spread += sparse_squares - 2 * mean * sparse_sum + (recipe.width - len(means)) * mean**2
    return float(1 / spread) if spread > 0 else 1.0


class KernelMachine(Estimator):
    C: Annotated[float, Between(0, ends="(]")] = 1.0
    kernel: Literal["linear", "poly", "rbf", "sigmoid", "precomputed"] | Callable[..., Any] = "rbf"
    degree: Annotated[int, Between(0, MOST_DEGREE, "[]")] = 3
    gamma: Literal["scale", "auto"] | NonNegative = "scale"
    coef0: Annotated[float, Between(-math.inf, ends="()")] = 0.0
    standardize: bool = True
    n_landmarks: Count | None = None
    tol: Positive = 1e-3
    shrinking: bool = True
    cache_size: Positive = 200
    max_iter: Annotated[int, Between(-1)] = -1
    verbose: bool | int | None = None

    expansion_: Expansion = fitted()
    dual_objective_: np.ndarray = fitted()
    n_iter_: np.ndarray = fitted()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.verbose is not None:
            return super().fit(X, y, sample_weight)
        sample = self.read_sample(X, y, sample_weight)
        with shown_if_long(self.new_context(), type(self).__name__) as context:
            return self.fit_sample(sample, context)

    def _open_kernel(self, sample: Sample, threads: int) -> tuple[KernelFormula, MatrixRecipe | None, Gram]:
        name = self.kernel if isinstance(self.kernel, str) else "callable"
        if name == "precomputed":
            table = sample.table
            if table.schema.kinds.max() > Kind.BOOLEAN or sample.rows.max() >= table.schema.width:
                raise ValueError(_NOT_SQUARE)
            return KernelFormula(name, 0.0, 0.0, 0), None, precomputed_gram(table, sample.rows)
        formula = KernelFormula(name, 0.0, float(self.coef0), int(self.degree))
        # Centring keeps float32 precise, and these two kernels give the same model with it as without.
        options = {"center": True} if name in ("linear", "rbf") and not self.standardize else {}
        recipe, matrix = sample.matrix(formula.dtype, threads, standardize=self.standardize, **options)
        if self.gamma == "scale":
            formula.gamma = _scaled_gamma(recipe, matrix, sample.repeats, self.standardize, threads)
        else:
            formula.gamma = 1 / max(recipe.width, 1) if self.gamma == "auto" else float(self.gamma)
        if callable(self.kernel):
            return formula, recipe, callable_gram(self.kernel, matrix, matrix)
        points = Layout(matrix, formula.form).arrange(matrix)
        return formula, recipe, FormulaGram(formula.form, points, points)

    @property
    def _most_steps(self) -> int:
        return int(self.max_iter) if self.max_iter >= 0 else 2**62

    def _solve(self, gram: Gram, problems: list[Problem], ranks: np.ndarray, context: FitContext) -> list[Solution]:
        found: list[Solution | None] = [None] * len(problems)
        if self.n_landmarks is None and math.isfinite(self.C):
            found = solve_small(gram, problems, self.tol, self._most_steps, context.threads)
        return [
            own or self._solve_one(gram, problem, ranks, context) for own, problem in zip(found, problems, strict=True)
        ]

    def _solve_one(self, gram: Gram, problem: Problem, ranks: np.ndarray, context: FitContext) -> Solution:
        """The landmarks are the rows of lowest `ranks`, so that problems which share rows share landmarks."""
        cache_bytes = self.cache_size * 2**20
        is_one_sided = not (problem.lower.any() and problem.upper.any())
        if self.n_landmarks is None or self.n_landmarks >= len(problem) or is_one_sided:
            return Smo(gram, context, self.tol, cache_bytes, self.shrinking, self._most_steps).solve(problem)
        if math.isinf(self.C):
            raise ValueError("a hard margin (C=inf) needs the exact solver: leave n_landmarks as None")
        landmarks = np.sort(problem.rows[np.argpartition(ranks[problem.rows], self.n_landmarks)[: self.n_landmarks]])
        most_steps = self.max_iter if self.max_iter >= 0 else _MOST_NEWTON_STEPS
        return solve_on_landmarks(gram, problem, landmarks, self.tol, cache_bytes, most_steps, context)

    def _keep(
        self, formula: KernelFormula, recipe: MatrixRecipe | None, sample: Sample, solutions: list[Solution]
    ) -> np.ndarray:
        """Store the solutions, and return the support vectors' positions in the sample."""
        warn_unless_converged(solutions, type(self).__name__)
        support, coefficients = _gather(solutions, sample.y if sample.class_count else np.zeros(len(sample)))
        kept = None
        if recipe is not None:
            table = sample.table.take(support)
            kept = KeptRows(table.schema, table.dense, table.sparse)
        intercepts = np.array([solution.intercept for solution in solutions])
        self.expansion_ = Expansion(formula, recipe, kept, sample.rows[support], coefficients, intercepts)
        self.dual_objective_ = np.array([solution.objective for solution in solutions])
        self.n_iter_ = np.array([solution.iterations for solution in solutions])
        return support

    def _outputs(self, table: Table, threads: int) -> np.ndarray:
        return self.expansion_.outputs(table, self.kernel, threads)  # type: ignore[arg-type]

    def read_sample(self, X: Any, y: Any, sample_weight: Any = None, like: Any = None) -> Sample:
        sample = super().read_sample(X, y, sample_weight, like)
        if self.kernel == "precomputed" and like is None and sample.table.schema.width != len(np.asarray(y)):
            raise ValueError(_NOT_SQUARE)
        return sample

    def _validate_expansion(self, output_count: int) -> None:
        require(isinstance(self.expansion_, Expansion) and len(self.expansion_.intercepts) == output_count, "model")
        require_array(self.dual_objective_, np.float64, (output_count,), "dual objective")
        if self.expansion_.recipe is None:
            require_indices(self.expansion_.support, self.schema_.width, "support vectors")
        else:
            require(self.expansion_.recipe.schema is self.schema_, "schema")

    @property
    def holds_training_rows(self) -> bool:
        return hasattr(self, "expansion_") and self.expansion_.vectors is not None

    @property
    def support_(self) -> np.ndarray:
        return self.expansion_.support

    @property
    def support_vectors_(self) -> np.ndarray | scipy.sparse.csr_array:
        """In the user's units, with a category as its level's position and text as counts."""
        vectors = self.expansion_.vectors
        return np.empty((0, 0)) if vectors is None else Matrix(vectors.dense, vectors.sparse).merged()

    @property
    def dual_coef_(self) -> np.ndarray:
        return self.expansion_.coefficients.toarray()

    @property
    def coef_(self) -> np.ndarray:
        return self.expansion_.hyperplanes.in_user_units()[0]

    @property
    def intercept_(self) -> np.ndarray:
        expansion = self.expansion_
        return expansion.hyperplanes.in_user_units()[1] if expansion.formula.name == "linear" else expansion.intercepts

    @property
    def margin_(self) -> np.ndarray:
        """The width between the planes where the output is −1 and +1, in the units that the model was fitted in."""
        with np.errstate(divide="ignore"):
            return 2 / np.linalg.norm(self.expansion_.hyperplanes.weights, axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


def _gather(solutions: Sequence[Solution], order: np.ndarray) -> tuple[np.ndarray, scipy.sparse.csr_array]:
    """The rows that any solution uses, sorted by `order`, and the coefficients [solutions, those rows]."""
    terms = np.concatenate([solution.terms for solution in solutions])
    support = np.flatnonzero(np.bincount(terms))
    support = support[np.argsort(order[support], kind="stable")]
    places = np.empty(len(order), np.int64)
    places[support] = np.arange(len(support))
    bounds = np.cumsum([0, *(len(solution.terms) for solution in solutions)])
    parts = np.concatenate([solution.coefficients for solution in solutions]), places[terms], bounds
    return support, scipy.sparse.csr_array(parts, shape=(len(solutions), len(support)))
