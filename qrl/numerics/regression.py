"""Least squares on splines: the one regression routine."""

from dataclasses import dataclass

import torch
from torch import Tensor

# Row k holds the coefficients of offset^k in the three quadratic B-splines that cover a cell.
PIECES = ((0.5, 0.5, 0.0), (-1.0, 1.0, 0.0), (0.5, -1.0, 0.5))


@dataclass(frozen=True)
class Spline:
    """sum_j s_j(x) * terms_j, where each s_j is a quadratic spline on equal cells.

    It is flat in x beyond the range that it was fitted on. Leading axes are separate problems.
    """

    low: Tensor  # (*batch, 1)
    density: Tensor  # (*batch, 1), cells per unit of x
    pieces: Tensor  # (3, *batch, cells, terms), the polynomial in each cell

    @classmethod
    def zeros(
        cls, batch: tuple[int, ...], cells: int, terms: int, device: torch.device
    ) -> "Spline":
        shapes = (*batch, 1), (*batch, 1), (3, *batch, cells, terms)
        return cls(*(torch.zeros(shape, device=device) for shape in shapes))

    def __getitem__(self, index: int | slice) -> "Spline":
        """The splines at `index` along the first of the leading axes."""
        return Spline(self.low[index], self.density[index], self.pieces[:, index])

    def __setitem__(self, index: int | slice, spline: "Spline") -> None:
        self.low[index], self.density[index] = spline.low, spline.density
        self.pieces[:, index] = spline.pieces

    def __call__(self, x: Tensor, terms: Tensor | None) -> Tensor:
        """x is (..., *batch, paths). Terms add a last axis, and None stands for a constant."""
        cell, offset = _locate(x, self.low, self.density, self.pieces.shape[-2])
        if terms is None:
            rows = [piece.index_select(0, cell) for piece in self.pieces.flatten(1)]
            constant, slope, curve = (row.view(x.shape) for row in rows)
        else:
            tables = self.pieces.flatten(1, -2)
            rows = [table.index_select(0, cell).view(terms.shape) for table in tables]
            constant, slope, curve = (row.mul_(terms).sum(-1) for row in rows)
        return constant.addcmul_(offset, slope.addcmul_(offset, curve))


class SplineRegression:
    """Penalised least squares for one size of spline, in time linear in paths.

    A penalty on second differences bridges the cells that hold little data (Eilers and Marx's
    P-splines). `smoothing` is its weight, counted in observations, and `ridge` that of a pull to 0.
    """

    def __init__(
        self, cells: int, terms: int, smoothing: float, device: torch.device, ridge: float = 1e-7
    ) -> None:
        self.cells, self.terms, self.size = cells, terms, (cells + 2) * terms
        self.polynomials = torch.tensor(PIECES, dtype=torch.float64, device=device)
        identity = torch.eye(self.size, dtype=torch.float64, device=device)
        bends = identity[2 * terms :] - 2 * identity[terms:-terms] + identity[: -2 * terms]
        self.penalty = smoothing * bends.T @ bends + ridge * identity
        # A cell touches 3 * terms neighbouring coefficients: where its sums go in the system.
        self.columns = torch.arange(self.size, device=device).unfold(0, 3 * terms, terms)
        self.entries = (self.columns[:, :, None] * self.size + self.columns[:, None, :]).flatten()

    def factorise(
        self, x: Tensor, terms: Tensor | None, used: Tensor | None = None
    ) -> "Factorised":
        """All the work that does not depend on the target. x and `used` are (*batch, paths)."""
        batch = x.shape[:-1]
        if used is not None:
            x = x.where(used, x.gather(-1, used.float().argmax(-1, keepdim=True)))
        low, high = x.aminmax(dim=-1, keepdim=True)
        density = self.cells / (high - low).clamp_min(1e-12)
        cell, offset = _locate(x, low, density, self.cells)
        offset = offset.flatten().double()
        design = torch.stack([torch.ones_like(offset), offset, offset * offset], 1)
        design = design @ self.polynomials
        if used is not None:
            design *= used.reshape(-1, 1)
        if terms is not None:
            design = (design[:, :, None] * terms.reshape(-1, 1, self.terms)).flatten(1)
        sums = design.new_zeros(batch.numel() * self.cells, design.shape[1] ** 2)
        block = max(2**19 // sums.shape[1], 1)
        for cells, rows in zip(cell.split(block), design.split(block), strict=True):
            sums.index_add_(0, cells, (rows[:, :, None] * rows[:, None, :]).flatten(1))
        gram = self.penalty.flatten().repeat(batch.numel(), 1)
        gram.index_add_(1, self.entries, sums.view(len(gram), -1))
        factor = torch.linalg.cholesky_ex(gram.view(*batch, self.size, self.size)).L
        columns = self.columns.index_select(0, cell % self.cells)
        shape = (*x.shape, -1)
        return Factorised(self, low, density, design.view(shape), columns.view(shape), factor)


@dataclass(frozen=True)
class Factorised:
    """A regression that awaits its target. Each path has few nonzero entries in the design."""

    regression: SplineRegression
    low: Tensor
    density: Tensor
    design: Tensor  # (*batch, paths, 3 * terms)
    columns: Tensor  # where those entries belong
    factor: Tensor

    def __getitem__(self, index: int) -> "Factorised":
        parts = (self.low, self.density, self.design, self.columns, self.factor)
        return Factorised(self.regression, *(part[index] for part in parts))

    def fit(self, target: Tensor) -> Spline:
        """The spline closest to `target`, which is (*batch, paths)."""
        moments = self.factor.new_zeros(self.factor.shape[:-1])
        products = self.design * target[..., None]
        moments.scatter_add_(-1, self.columns.flatten(-2), products.flatten(-2))
        solution = torch.cholesky_solve(moments[..., None], self.factor)
        windows = solution.reshape(*target.shape[:-1], -1, self.regression.terms).unfold(-2, 3, 1)
        pieces = (windows @ self.regression.polynomials.T).movedim(-1, 0)
        return Spline(self.low, self.density, pieces.to(target.dtype))


def _locate(x: Tensor, low: Tensor, density: Tensor, cells: int) -> tuple[Tensor, Tensor]:
    """Each point's cell, numbered through all the problems and flattened, and its place in it."""
    position = (x - low).mul_(density).nan_to_num_().clamp_(0, cells * (1 - 1e-6))
    cell = position.long()
    if low.numel() > 1:
        cell += cells * torch.arange(low.numel(), device=x.device).view(low.shape)
    return cell.flatten(), position.frac_()
