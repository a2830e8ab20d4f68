"""Functions with no rule of their own, which run as library calls.

Every function here is pure unless it is listed as an effect: it reads only its arguments, writes
to none of them, and calls back only into objects that it is given.
"""

from __future__ import annotations

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.library.calls import emit_call
from tracelab.library.operands import Operand, require
from tracelab.library.table import Kind, allow, rule

allow(
    "numpy",
    """argpartition argsort array_equal array_equiv bartlett blackman block convolve corrcoef
    correlate cov cumulative_prod cumulative_sum diag_indices diagflat digitize ediff1d fix
    geomspace hamming hanning histogram2d i0 interp iscomplex isin isneginf isposinf
    isreal kaiser kron lexsort logspace median nanargmax nanargmin nancumprod nancumsum nanmedian
    nanpercentile nanquantile nanstd nanvar packbits partition percentile piecewise polyadd polyder
    polyfit polyint polysub quantile ravel_multi_index resize searchsorted sinc sort
    sort_complex tri tril_indices tril_indices_from triu_indices triu_indices_from unpackbits
    unravel_index unwrap vander choose diag_indices_from""",
)
allow("numpy", "asfortranarray broadcast_arrays diagonal rollaxis rot90", fresh=False)
allow("numpy", "asarray_chkfinite dsplit require tile", fresh=False)
allow(
    "numpy",
    """argwhere bincount compress delete extract flatnonzero histogram_bin_edges insert intersect1d
    nonzero poly polydiv polymul setdiff1d setxor1d union1d unique unique_all unique_counts
    unique_inverse unique_values""",
    Kind.DATA,
)
allow("numpy", "trim_zeros", Kind.DATA, fresh=False)
allow("numpy", "place put putmask", Kind.EFFECT)
allow("numpy", "array2string array_repr array_str format_float_positional format_float_scientific")
allow("ndarray", "argpartition argsort choose searchsorted")
allow("ndarray", "diagonal view", fresh=False)
allow("ndarray", "compress nonzero", Kind.DATA)
allow("ndarray", "partition put sort", Kind.EFFECT)
allow(
    "numpy.linalg",
    """cholesky cond cross det eigh eigvalsh inv matrix_norm matrix_rank multi_dot
    outer pinv qr slogdet solve svd svdvals tensordot tensorinv tensorsolve trace vector_norm""",
)
allow("numpy.linalg", "diagonal matrix_power", fresh=False)
allow("numpy.linalg", "lstsq", Kind.DATA)
allow(
    "numpy.fft",
    """fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn
    rfft rfft2 rfftfreq rfftn""",
)
allow("numpy.lib.stride_tricks", "as_strided", fresh=False)
allow("numpy.polynomial.polynomial", "polyfit polyval polyval2d polyvander")
allow("numpy.polynomial.chebyshev", "chebfit chebval chebvander")
allow("numpy.polynomial.legendre", "legfit leggauss legval legvander")
allow("numpy.polynomial.hermite", "hermgauss hermval")

allow(
    "scipy.special",
    """comb factorial factorial2 lambertw multigammaln perm polygamma sinc
    spherical_in spherical_jn spherical_kn spherical_yn zeta""",
)
allow(
    "scipy.linalg",
    """block_diag cho_solve_banded cholesky cholesky_banded circulant det eig eigvals expm hankel
    hilbert inv lu lu_factor lu_solve norm pinv pinvh polar qr solve solve_banded solve_circulant
    solve_continuous_are solve_continuous_lyapunov solve_discrete_are solve_discrete_lyapunov
    solve_sylvester solve_toeplitz solve_triangular solveh_banded sqrtm svd svdvals toeplitz
    cho_factor cho_solve""",
    fresh=False,
)
allow("scipy.linalg", "eigh eigh_tridiagonal eigvalsh lstsq null_space orth", Kind.DATA)
allow(
    "scipy.fft",
    """dct dctn dst dstn fft fft2 fftfreq fftn fftshift idct idctn idst idstn ifft ifft2 ifftn
    ifftshift irfft irfft2 irfftn rfft rfft2 rfftfreq rfftn""",
    fresh=False,
)
allow("scipy.fft", "next_fast_len", folds=True)
allow(
    "scipy.signal",
    """convolve convolve2d correlate correlate2d detrend fftconvolve filtfilt hilbert lfilter
    medfilt oaconvolve savgol_filter sosfilt sosfiltfilt""",
    fresh=False,
)
allow("scipy.signal", "butter decimate firwin periodogram resample welch", Kind.DATA, fresh=False)
allow(
    "scipy.ndimage",
    """binary_closing binary_dilation binary_erosion binary_fill_holes binary_opening convolve
    convolve1d correlate correlate1d distance_transform_edt gaussian_filter gaussian_filter1d
    gaussian_gradient_magnitude gaussian_laplace grey_dilation grey_erosion label laplace
    map_coordinates maximum_filter median_filter minimum_filter prewitt shift sobel uniform_filter
    uniform_filter1d""",
)
allow("scipy.spatial.distance", "cdist cityblock cosine euclidean pdist squareform", fresh=False)
allow("scipy.integrate", "cumulative_trapezoid simpson")
allow("scipy.optimize", "linear_sum_assignment nnls")


@rule("numpy.histogram", kind=Kind.DATA, native=False)
def histogram(
    builder: Builder, a: Operand, bins: Operand = 10, *args: Operand, **options: Operand
) -> Operand:
    require(type(bins) is not str)  # An estimator chooses the number of bins from the data.
    return emit_call(
        builder, "numpy.histogram", np.histogram, (a, bins, *args), options, fresh=True
    )
