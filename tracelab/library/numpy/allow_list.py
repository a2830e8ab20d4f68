"""NumPy's functions that run as library calls, where no rule decomposes them.

Every function here is pure unless it is listed as an effect: it reads only its arguments, writes
to none of them, and calls back only into objects that it is given.
"""

from __future__ import annotations

import numpy as np

from tracelab.graph.builder import Builder
from tracelab.library.core.library_calls import emit_call
from tracelab.library.core.operands import Operand, require
from tracelab.library.core.registry import Kind, allow, rule

allow(
    "numpy",
    """argpartition argsort array_equiv bartlett blackman busday_count busday_offset choose
    convolve correlate cumulative_prod cumulative_sum diag_indices diag_indices_from diagflat
    ediff1d fix geomspace hamming hanning histogram2d i0 is_busday iscomplex isfortran isin
    isneginf isposinf isreal kaiser lexsort logspace may_share_memory nanargmax nanargmin
    nancumprod nancumsum nanmedian nanpercentile nanquantile packbits partition polyadd
    polyfit polysub ravel_multi_index resize searchsorted shares_memory sort
    sort_complex tri tril_indices tril_indices_from triu_indices triu_indices_from unpackbits
    unwrap vander""",
)
allow("numpy", "asfortranarray broadcast_arrays rollaxis rot90", fresh=False)
allow("numpy", "asarray_chkfinite dsplit require", fresh=False)
allow("numpy", "polyder polyint", fresh=False)  # For the order 0, which no example has.
allow(
    "numpy",
    """argwhere bincount compress delete extract flatnonzero histogram_bin_edges insert
    intersect1d mask_indices nonzero poly polydiv polymul setdiff1d setxor1d union1d unique
    unique_all unique_counts unique_inverse unique_values""",
    Kind.DATA,
)
allow("numpy", "trim_zeros", Kind.DATA, fresh=False)
allow("numpy", "place put putmask", Kind.EFFECT)
allow(
    "numpy",
    """array2string array_repr array_str base_repr binary_repr format_float_positional
    format_float_scientific""",
)
allow("ndarray", "argpartition argsort choose searchsorted")
allow("ndarray", "view", fresh=False)
allow("ndarray", "compress nonzero", Kind.DATA)
allow("ndarray", "partition put sort", Kind.EFFECT)
allow(
    "numpy.linalg",
    """cholesky cond cross det eigh eigvalsh inv matrix_norm matrix_rank multi_dot
    outer pinv qr slogdet solve svd svdvals tensordot tensorinv tensorsolve trace vector_norm""",
)
allow("numpy.linalg", "matrix_power", fresh=False)
allow("numpy.linalg", "lstsq", Kind.DATA)
allow(
    "numpy.fft",
    """fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn
    rfft rfft2 rfftfreq rfftn""",
)
allow("numpy.lib.stride_tricks", "as_strided", fresh=False)
allow(
    "numpy.polynomial.polynomial",
    "polyfit polyfromroots polygrid2d polyval polyval2d polyval3d polyvander polyvander2d",
)
allow(
    "numpy.polynomial.chebyshev",
    "chebder chebfit chebgauss chebint chebpts1 chebpts2 chebval chebvander",
)
allow("numpy.polynomial.legendre", "legfit leggauss legval legvander")
allow("numpy.polynomial.hermite", "hermfit hermgauss hermval hermvander")


@rule("numpy.histogram", kind=Kind.DATA, native=False)
def histogram(
    builder: Builder, a: Operand, bins: Operand = 10, *args: Operand, **options: Operand
) -> Operand:
    require(type(bins) is not str)  # An estimator chooses the number of bins from the data.
    return emit_call(
        builder, "numpy.histogram", np.histogram, (a, bins, *args), options, fresh=True
    )
